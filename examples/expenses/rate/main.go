// Rate fetches a year's average exchange rate.
package main

import (
	"encoding/json"
	"fmt"

	"example.com/cordon/task"
)

func main() { task.Main(rate) }

func rate(args struct{ Year int }) (rate float64, err error) {
	response, err := task.HTTP.Get(fmt.Sprint("https://rates.example.com/usd-eur/", args.Year))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&rate)
	return rate, err
}
