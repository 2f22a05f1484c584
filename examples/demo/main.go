// Demo walks through the shipping example with the real cordon command and a
// geocoder on loopback. It keeps its state in a temporary folder. Run it with
// make demo, which builds what it needs.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: demo CORDON EXAMPLE_FOLDER")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal("demo: ", err)
	}
}

// A demo runs commands until one ends otherwise than expected.
type demo struct {
	program, dir string
	received     chan string
	err          error
}

func run(program, example string) error {
	dir, err := os.MkdirTemp("", "cordon-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := &demo{dir: dir, received: make(chan string, 100)}
	if d.program, err = filepath.Abs(program); err != nil {
		return err
	}
	if err := os.CopyFS(dir, os.DirFS(example)); err != nil {
		return err
	}
	geocoder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.received <- r.Method + " " + r.RequestURI
		fmt.Fprint(w, "city")
	}))
	defer geocoder.Close()
	call := "quote --input order.json --route https://geo.example.com/v1=" + geocoder.URL + "/v1"

	d.heading("1. A stranger publishes code that quotes a shipment.")
	d.cordon(0, "build . -o shipping.cordon")
	d.heading("2. Cordon works out who can learn what. Only the postcode can reach the geocoder.")
	d.cordon(0, "inspect shipping.cordon")
	d.heading("3. It does not run until you endorse it.")
	d.cordon(3, "call shipping.cordon "+call)
	d.showReceived(0)
	d.heading("4. You endorse it, and it runs under Wasmtime. The result is in cents.")
	d.cordon(0, "endorse shipping.cordon --identity "+d.identity("shipping.cordon"))
	d.cordon(0, "call shipping.cordon "+call)
	d.showReceived(1)
	d.heading(`5. An "update" also sends the name. It is refused.`)
	d.cordon(0, "build update -o update.cordon")
	d.cordon(0, "inspect update.cordon")
	d.cordon(3, "call update.cordon "+call)
	d.showReceived(0)
	return d.err
}

func (d *demo) heading(s string) {
	if d.err == nil {
		fmt.Printf("\n== %s\n", s)
	}
}

func (d *demo) command(args string) *exec.Cmd {
	cmd := exec.Command(d.program, strings.Fields(args)...)
	cmd.Dir, cmd.Stderr = d.dir, os.Stdout
	cmd.Env = append(os.Environ(), "CORDON_HOME="+filepath.Join(d.dir, "home"), "CORDON_CACHE="+filepath.Join(d.dir, "cache"))
	return cmd
}

// cordon shows and runs a command, which must exit with this code.
func (d *demo) cordon(code int, args string) {
	if d.err != nil {
		return
	}
	fmt.Printf("\n$ cordon %s\n", args)
	cmd := d.command(args)
	cmd.Stdout = os.Stdout
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		d.err = fmt.Errorf("cordon %s: want exit code %d, got %v", args, code, fmt.Sprint(err))
	}
}

func (d *demo) identity(bundle string) string {
	var report struct{ Identity string }
	if d.err == nil {
		var out []byte
		if out, d.err = d.command("inspect --json " + bundle).Output(); d.err == nil {
			d.err = json.Unmarshal(out, &report)
		}
	}
	return report.Identity
}

// showReceived prints the geocoder's new requests, of which there must be this many.
func (d *demo) showReceived(want int) {
	if got := len(d.received); d.err == nil && got != want {
		d.err = fmt.Errorf("the geocoder received %d requests, want %d", got, want)
	}
	if d.err == nil && want == 0 {
		fmt.Println("\nThe geocoder received nothing.")
	}
	for len(d.received) > 0 {
		fmt.Println("\nThe geocoder received:", <-d.received)
	}
}
