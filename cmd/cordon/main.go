// Command cordon runs code you do not trust on data you care about.
package main

import (
	"os"

	"example.com/cordon/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
