package task

import "unsafe"

//go:wasmimport cordon http
//go:noescape
func hostHTTP(op, handle int32, ptr unsafe.Pointer, size int32) int32

func host(op, handle int32, buf []byte) int32 {
	return hostHTTP(op, handle, unsafe.Pointer(unsafe.SliceData(buf)), int32(len(buf)))
}
