//go:build !linux

package client

import (
	"io"
	"os"
)

func sendFile(pipe, file *os.File, size int64) (int64, error) {
	return io.CopyN(pipe, io.NewSectionReader(file, 0, size), size)
}

func resize(*os.File, int) {}
