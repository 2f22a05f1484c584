package host

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func TestOnePseudonymKeyIsMade(t *testing.T) {
	home := filepath.Join(t.TempDir(), "home")
	keys := make([][]byte, 16)
	var first sync.WaitGroup
	for i := range keys {
		first.Go(func() {
			var err error
			if keys[i], err = (&Host{Home: home}).PseudonymKey("shop"); err != nil {
				t.Error(err)
			}
		})
	}
	first.Wait()
	for _, key := range keys {
		if len(key) != 32 || !bytes.Equal(key, keys[0]) {
			t.Fatalf("got %x and %x", key, keys[0])
		}
	}
	otherName, _ := (&Host{Home: home}).PseudonymKey("shop2")
	otherCaller, _ := (&Host{Home: t.TempDir()}).PseudonymKey("shop")
	if bytes.Equal(otherName, keys[0]) || bytes.Equal(otherCaller, keys[0]) {
		t.Error("another contract or caller has the same key")
	}
	if info, err := os.Stat(filepath.Join(home, "pseudonym-key.json")); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestThePseudonymKeyOfVersion1(t *testing.T) {
	key, err := (&Host{Home: "testdata"}).PseudonymKey("shop")
	if got := hex.EncodeToString(key); err != nil || got != "94b41f18752501a98c7c1baa86091b18f94f8cbc07f12ba87d3d4b094bf40a73" { // by Python's hmac
		t.Errorf("got %s, %v", got, err)
	}
}

func TestADamagedPseudonymKeyIsNeitherReplacedNorShown(t *testing.T) {
	golden, _ := os.ReadFile("testdata/pseudonym-key.json")
	for _, content := range []string{"", `{"version":1,"key":"AAEC"}`, `{"version":1,"key":AAEC}`, strings.Replace(string(golden), "1", "2", 1)} {
		h := &Host{Home: t.TempDir()}
		path := filepath.Join(h.Home, "pseudonym-key.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := h.PseudonymKey("shop")
		if now, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "restore "+path) || strings.Contains(err.Error(), "AAEC") || string(now) != content {
			t.Errorf("with %q: got %v, and left %q", content, err, now)
		}
	}
}
