// Ask puts a question to a vendor, unless the answer is already known.
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"example.com/cordon/task"
)

func main() { task.Main(ask) }

func ask(args struct {
	URL, Subject, Detail string
	Known                *string
}) (string, error) {
	if args.Known != nil {
		return *args.Known, nil
	}
	query := url.Values{"subject": {args.Subject}}
	if args.Detail != "" {
		query.Set("detail", args.Detail)
	}
	response, err := task.HTTP.Get(args.URL + "?" + query.Encode())
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the vendor answered %s", response.Status)
	}
	answer, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(answer)), err
}
