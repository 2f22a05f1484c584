// Package task is for writing Cordon program tasks in Go. It uses only the
// standard library.
//
//	func main() { task.Main(locate) }
//
//	func locate(args struct{ Postcode string }) (string, error) { ... }
//
// Build with GOOS=wasip1 GOARCH=wasm. The package compiles for the host as
// well, so that a task's functions can have ordinary unit tests.
package task

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
)

// Main runs f as the task. A is a struct with a field for each parameter, and
// R is the result, both as encoding/json maps them, and an untagged field
// PostCode stands for post-code. An option is a pointer; a nil slice is an
// empty list. An error goes to the log and fails the step.
//
// Standard output carries the result, so Main points os.Stdout at the log.
func Main[A, R any](f func(A) (R, error)) {
	result := os.Stdout
	os.Stdout = os.Stderr
	if err := run(f, os.Stdin, result, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run[A, R any](f func(A) (R, error), in io.Reader, out, log io.Writer) error {
	var args A
	if err := decode(in, &args, log); err != nil {
		return fmt.Errorf("reading the arguments: %w", err)
	}
	result, err := f(args)
	if err != nil {
		return err
	}
	fillLists(reflect.ValueOf(&result).Elem(), 0)
	enc := json.NewEncoder(out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(&result); err != nil {
		return fmt.Errorf("writing the result: %w", err)
	}
	return nil
}

func decode(in io.Reader, args any, log io.Writer) error {
	data, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	m := matcher{log: log, structs: map[reflect.Type][]*field{}}
	if err := m.walk(reflect.TypeOf(args), bytes.TrimSpace(data)); err != nil {
		return err
	}
	return json.Unmarshal(data, args)
}

// maxDepth is beyond any type's nesting. It ends the walk of a cyclic value,
// which the encoder then reports.
const maxDepth = 256

// fillLists replaces nil slices, which would encode as null, with empty ones.
func fillLists(v reflect.Value, depth int) {
	if depth > maxDepth || !v.IsValid() {
		return
	}
	filled := func(v reflect.Value) reflect.Value {
		c := reflect.New(v.Type()).Elem()
		c.Set(v)
		fillLists(c, depth+1)
		return c
	}
	switch v.Kind() {
	case reflect.Pointer:
		fillLists(v.Elem(), depth+1)
	case reflect.Interface:
		if !v.IsNil() && v.CanSet() {
			v.Set(filled(v.Elem()))
		}
	case reflect.Map:
		if v.CanSet() {
			for _, key := range v.MapKeys() {
				v.SetMapIndex(key, filled(v.MapIndex(key)))
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if f := v.Type().Field(i); f.IsExported() || f.Anonymous {
				fillLists(v.Field(i), depth+1)
			}
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.IsNil() && v.CanSet() && v.Type() != reflect.TypeFor[json.RawMessage]() {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		if v.Type().Elem().Kind() > reflect.Complex128 { // not a list of numbers
			for i := range v.Len() {
				fillLists(v.Index(i), depth+1)
			}
		}
	}
}
