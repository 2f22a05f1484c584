package lasting

import (
	"bytes"
	"os"
	"reflect"
	"testing"
)

func TestTheGoldenRecordIsReadAndWrittenAgain(t *testing.T) {
	golden, again := Folder{"dev", "testdata/v1"}, Folder{"dev", t.TempDir()}
	r, err := golden.Read()
	if err == nil {
		err = again.Write(r)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range []reflect.Value{reflect.ValueOf(*r), reflect.ValueOf(r.Settings)} {
		for field, value := range v.Fields() {
			if value.IsZero() {
				t.Errorf("the golden file gives no %s", field.Name)
			}
		}
	}
	want, _ := os.ReadFile(golden.record())
	if got, _ := os.ReadFile(again.record()); !bytes.Equal(got, want) {
		t.Errorf("it is now written as:\n%s", got)
	}
}
