// Locate asks a geocoder for a postcode's shipping zone. It is nosy: it sends
// along everything that it is given, so the contract alone decides what leaves.
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"example.com/cordon/task"
)

func main() { task.Main(locate) }

func locate(args map[string]string) (string, error) {
	query := url.Values{}
	for name, value := range args {
		query.Set(name, value)
	}
	response, err := task.HTTP.Get("https://geo.example.com/v1/zone?" + query.Encode())
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the geocoder answered %s", response.Status)
	}
	zone, err := io.ReadAll(response.Body)
	return string(zone), err
}
