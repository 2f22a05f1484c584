// Price works out what a parcel costs, in cents. It has no network.
package main

import "example.com/cordon/task"

func main() { task.Main(price) }

type parcel struct {
	Zone  string   `json:"zone"`
	Grams []uint32 `json:"grams"`
}

func price(p parcel) (uint32, error) {
	cents := uint32(900)
	if p.Zone == "city" {
		cents = 400
	}
	for _, grams := range p.Grams {
		cents += grams / 10
	}
	return cents, nil
}
