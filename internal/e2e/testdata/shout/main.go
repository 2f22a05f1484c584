// Shout is a task that streams a file into another, in upper case.
package main

import (
	"bufio"
	"io"
	"strings"

	"example.com/cordon/task"
)

func main() {
	task.Main(func(args struct {
		Text  task.File
		Forge *task.File
	}) (task.File, error) {
		if args.Forge != nil {
			return *args.Forge, nil
		}
		in, err := args.Text.Open()
		if err != nil {
			return "", err
		}
		defer in.Close()
		return task.CreateFile("loud.txt", func(w io.Writer) error {
			out, lines := bufio.NewWriterSize(w, 64<<10), bufio.NewScanner(in)
			for lines.Scan() {
				out.WriteString(strings.ToUpper(lines.Text()) + "\n")
			}
			if err := lines.Err(); err != nil {
				return err
			}
			return out.Flush()
		})
	})
}
