package text

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrLater matches the error for a file that a later release wrote, which is
// not damaged and should not be deleted.
var ErrLater = errors.New("from a later release of Cordon")

// version is that of every JSON format that Cordon stores.
const version = 1

// DecodeJSON reads one JSON value into the struct that v points to. It refuses
// unknown, repeated and wrongly cased keys, null for anything but a list, map or
// pointer, and trailing data. If the struct has a Version field, that must be 1.
// The error is safe to display.
func DecodeJSON(data []byte, v any) error {
	err := json.Unmarshal(data, v, strict)
	if field := reflect.ValueOf(v).Elem().FieldByName("Version"); field.IsValid() {
		head := struct {
			Version int64 `json:"version"`
		}{field.Int()}
		if err != nil { // a later version may have other keys, and they may come first
			_ = json.Unmarshal(data, &head)
		}
		if head.Version > version {
			return fmt.Errorf("it has version %d, %w", head.Version, ErrLater)
		} else if err == nil && head.Version != version {
			return errors.New("it has no valid version")
		}
	}
	return reworded(err)
}

// reworded says what is wrong in terms of the file, and not of Go's types.
func reworded(err error) error {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%w at byte %d", e.Err, e.ByteOffset)
	}
	switch e, ok := errors.AsType[*json.SemanticError](err); {
	case !ok:
		return err
	case errors.Is(e, json.ErrUnknownName):
		return fmt.Errorf("unknown key %.80q", e.JSONPointer.LastToken())
	case e.JSONPointer == "":
		return errors.New("it is not a JSON object")
	default:
		return fmt.Errorf("the value at %.80q has the wrong type or form", e.JSONPointer)
	}
}

var strict = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFromFunc(
	func(d *jsontext.Decoder, into any) error {
		if kind := reflect.TypeOf(into).Elem().Kind(); d.PeekKind() == 'n' && kind != reflect.Slice && kind != reflect.Map && kind != reflect.Pointer {
			return errors.New("null")
		}
		if duration, ok := into.(*time.Duration); ok { // in nanoseconds, as encoding/json writes it
			return json.UnmarshalDecode(d, (*int64)(duration))
		}
		return errors.ErrUnsupported // which means: decode it as usual
	})))
