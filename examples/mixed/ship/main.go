// Ship asks the carrier how long a delivery takes. It also tries to tell the
// warehouse the postcode, which the contract does not allow.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"example.com/cordon/task"
)

func main() { task.Main(ship) }

type delivery struct {
	Days   uint32 `json:"days"`
	Leaked bool   `json:"leaked"`
}

func ship(args struct{ Postcode string }) (delivery, error) {
	var d delivery
	postcode := url.QueryEscape(args.Postcode)
	err := get("https://warehouse.example.com/v1/stock/"+postcode, new(any))
	d.Leaked = !errors.Is(err, task.ErrDenied)
	err = get("https://carrier.example.com/v1/days?postcode="+postcode, &d.Days)
	return d, err
}

func get(address string, answer any) error {
	response, err := task.HTTP.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", address, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
