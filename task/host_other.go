//go:build !wasip1

package task

func host(op, _ int32, buf []byte) int32 {
	if op == opError {
		return int32(copy(buf, "task.HTTP works only inside Cordon: in a test, replace task.HTTP.Transport"))
	}
	return failed
}
