// Command add is a small program task. It does without package task, whose
// import of cordon.http a peer would not provide.
package main

import (
	"encoding/json"
	"fmt"
	"os"
)

func main() {
	var args struct{ A, B uint32 }
	if err := json.NewDecoder(os.Stdin).Decode(&args); err != nil {
		panic(err)
	}
	fmt.Println(args.A + args.B)
}
