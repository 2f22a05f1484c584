package exec

import "example.com/cordon/internal/wasm/wire"

var errComponent = failf(wire.Invalid, "this version cannot run a component: build a WASI preview 1 command")

type componentTask struct{}

func compileComponent([]byte) ([]byte, error)                      { return nil, errComponent }
func loadComponent([]byte, int64) (*componentTask, error)          { return nil, errComponent }
func (*componentTask) choose(*wire.Conn) error                     { return errComponent }
func (*componentTask) call(*wire.Conn, wire.Frame, []string) error { return errComponent }
