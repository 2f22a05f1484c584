// Command relay asks its service for a path and then for /after, and traps if either is not a 200.
package main

import (
	"net/http"

	"example.com/cordon/task"
)

func main() {
	task.Main(func(args struct{ Path string }) (string, error) {
		for _, path := range []string{args.Path, "/after"} {
			response, err := task.HTTP.Get("https://vendor.example" + path)
			if err != nil {
				return "", err
			}
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				panic(response.Status)
			}
		}
		return "done", nil
	})
}
