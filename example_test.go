package cordon_test

import (
	"context"
	"fmt"
	"log"

	"example.com/cordon"
)

func Example() {
	bundle, err := cordon.Open(answerBundle, config)
	if err != nil {
		log.Fatal(err)
	}
	report, err := bundle.Inspect()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Name, "calls", len(report.Functions["ask"].Exposure), "services")

	// The identity comes from your own settings: it is the one that a person reviewed.
	if err := bundle.Endorse(reviewedIdentity); err != nil {
		log.Fatal(err)
	}
	ask, err := bundle.Prepare("ask", cordon.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer ask.Close()

	result, _, err := ask.Call(context.Background(), []byte(`{"question": "6 x 7"}`))
	fmt.Println(string(result), err)
	// Output:
	// answer calls 0 services
	// {"question":"6 x 7","answer":42} <nil>
}
