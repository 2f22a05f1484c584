//go:build full && linux && amd64

package faults

import (
	"bufio"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/testbin"
)

// newShop returns a world with an endorsed contract that only puts and gets.
func newShop(t *testing.T) world {
	w := world{t, t.TempDir(), testbin.Bin(t)}
	w.write("api.wit", `package test:shop; interface api { put: func(k: string, v: string); get: func(k: string) -> option<string>; }`)
	w.write("cordon.toml", `name = "shop"
		wit = "api.wit"
		stores.s = { key = "string", value = "string", ttl = "1d", max-size = "1GiB" }
		functions.put.steps.a = { put = "s", key = "k", value = "v", timeout = "1m" }
		functions.get = { returns = "a", steps.a = { get = "s", key = "k", timeout = "1m" } }`)
	w.cordon("build")
	w.cordon("endorse", "shop.cordon", "--identity", w.identity("shop.cordon"))
	return w
}

// valueOf is sometimes longer than a page.
func valueOf(key string) string { return strings.Repeat(key, 1+int(key[len(key)-1]-'0')*80) }

// checkStored requires that each key has its value.
func (w world) checkStored(keys []string) {
	w.Helper()
	w.write("keys.csv", "k\n"+strings.Join(keys, "\n"))
	lines := strings.Fields(w.cordon("call", "shop.cordon", "get", "--each", "keys.csv"))
	for i, key := range keys {
		if lines[i] != `{"ok":"`+valueOf(key)+`"}` {
			w.Fatalf("the put of %s was acknowledged, and a get gives %.80s", key, lines[i])
		}
	}
}

// putUntilKilled has clients put through a server, and kills it soon after the first answer. It returns the keys that were acknowledged.
func (w world) putUntilKilled(prefix string) (keys []string) {
	const token = "the-test's-own-token"
	server := exec.Command(w.program(), "serve", "shop.cordon", "--listen", "127.0.0.1:0", "--until-stdin-closes")
	server.Dir, server.Env = w.dir, append(w.env(), "CORDON_TOKEN="+token)
	_, _ = server.StdinPipe() // which closes with the test; Start has any error
	out, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		w.Error(err)
		return nil
	}
	defer func() { _ = server.Wait() }() // it was killed
	kill := func() { _ = server.Process.Kill() }
	defer kill()
	line, _ := bufio.NewReader(out).ReadString('\n')
	url := strings.TrimSpace(strings.TrimPrefix(line, "listening on ")) + "/v1/call/shop/put"
	var mu sync.Mutex
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := 0; ; i++ {
				key := fmt.Sprintf("%s-%d-%d", prefix, client, i)
				request, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(fmt.Sprintf(`{"k":%q,"v":%q}`, key, valueOf(key))))
				request.Header.Set("X-API-Key", token)
				response, err := http.DefaultClient.Do(request)
				if err != nil {
					return
				}
				if response.Body.Close(); response.StatusCode != http.StatusOK {
					w.Errorf("%s got %s", key, response.Status)
					return
				}
				mu.Lock()
				if keys = append(keys, key); len(keys) == 1 {
					time.AfterFunc(rand.N(50*time.Millisecond), kill)
				}
				mu.Unlock()
			}
		})
	}
	if clients.Wait(); keys == nil {
		w.Errorf("the server %s acknowledged nothing", prefix)
	}
	return keys
}

// TestFullStoresSurviveKills kills two servers that share a store, as often as $CORDON_TEST_KILLS says, or else a few times.
func TestFullStoresSurviveKills(t *testing.T) {
	w := newShop(t)
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("CORDON_TEST_KILLS"), "10"))
	w.check(err)
	var keys [2][]string
	var servers sync.WaitGroup
	for side := range keys {
		servers.Go(func() {
			for i := side; i < kills && !t.Failed(); i += len(keys) {
				keys[side] = append(keys[side], w.putUntilKilled(fmt.Sprint("k", i))...)
			}
		})
	}
	servers.Wait()
	all := slices.Concat(keys[:]...)
	w.checkStored(all)
	w.cordon("store", "forget", "shop/s", all[0]) // which would overwrite any page that is wrongly listed as free
	w.checkStored(all[1:])
	t.Logf("%d puts were acknowledged, over %d kills; the store has %s", len(all), kills, w.cordon("store", "list"))
}

// TestFullStoreOnAFullDisk gives a store's first put, and then a later one, more and more room.
func TestFullStoreOnAFullDisk(t *testing.T) {
	w := newShop(t)
	w.check(os.Mkdir(w.path("home/stores"), 0o700))
	var keys []string
	for _, key := range []string{"first-1", "a-later-and-longer-one-9"} {
		w.write("put.json", fmt.Sprintf(`{"k":%q,"v":%q}`, key, valueOf(key)))
		for pages := 0; ; pages += 2 {
			r := w.squeeze([]string{"call", "shop.cordon", "put", "--input", "put.json"}, "home/stores", pages)
			if r.succeeded() && pages > 0 {
				break
			} else if !strings.Contains(r.stderr, "no space left") || pages > 60 {
				t.Fatalf("with %d pages free: %s", pages, r.stderr)
			}
			if keys != nil {
				w.checkStored(keys)
			}
		}
		keys = append(keys, key)
		w.checkStored(keys)
	}
}
