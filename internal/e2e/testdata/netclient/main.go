// Command netclient is a Go program with no proxy settings, for a test's guest.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

func main() {
	switch args := os.Args[2:]; os.Args[1] {
	case "get": // URL
		fmt.Println(get(args[0]))
	case "crowd": // URL COUNT: prints how many, all at once, were answered "ok"
		answers := make(chan string, must(strconv.Atoi(args[1])))
		var group sync.WaitGroup
		http.DefaultTransport = &http.Transport{} // with no time limits
		for range cap(answers) {
			group.Go(func() {
				if answer := get(args[0]); answer == "ok" {
					answers <- answer
				}
			})
		}
		group.Wait()
		fmt.Println(len(answers))
	case "stdin":
		drain(os.Stdin)
	case "download": // HOST PATH, by plain HTTP
		conn := must(net.Dial("tcp", args[0]+":80"))
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", args[1], args[0])
		drain(must(http.ReadResponse(bufio.NewReader(conn), nil)).Body)
	}
}

func get(url string) string {
	resp := must(http.Get(url))
	defer resp.Body.Close()
	return string(must(io.ReadAll(resp.Body)))
}

// drain prints how many bytes r has, and the seconds that they took.
func drain(r io.Reader) {
	start := time.Now()
	n := must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{r}, make([]byte, 1<<20)))
	fmt.Println(n, time.Since(start).Seconds())
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
