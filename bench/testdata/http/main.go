// Command http adds, as add does, but links the HTTP client as a networked task would.
package main

import "example.com/cordon/task"

func main() {
	task.Main(func(args struct{ A, B uint32 }) (uint32, error) {
		if args.A == 0 {
			_, err := task.HTTP.Get("https://example.com/")
			return 0, err
		}
		return args.A + args.B, nil
	})
}
