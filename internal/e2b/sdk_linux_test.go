//go:build full

package e2b

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/testbin"
)

// installed returns a cached folder that has these files of testdata/sdk, and in which script has succeeded.
func installed(t *testing.T, script string, names ...string) string {
	files := map[string][]byte{}
	for _, name := range names {
		var err error
		if files[name], err = os.ReadFile(filepath.Join("testdata/sdk", name)); err != nil {
			t.Fatal(err)
		}
	}
	dir := filepath.Join(filepath.Dir(testbin.Cache(t)), fmt.Sprintf("e2b-%.8x", sha256.Sum256(fmt.Append(nil, script, files))))
	if _, err := os.Stat(filepath.Join(dir, "done")); err == nil {
		return dir
	}
	err := os.MkdirAll(dir, 0o755)
	for name, data := range files {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o644)
		}
	}
	cmd := exec.Command("sh", "-c", script+" && touch done")
	cmd.Dir = dir
	if out, failed := cmd.CombinedOutput(); err != nil || failed != nil {
		t.Fatalf("%s: %v, %v\n%s", script, err, failed, out)
	}
	return dir
}

const key = "e2b_1111111111111111111111111111111111111111"

// serve starts cordon serve with a profile file, which it must first be told to approve.
func serve(t *testing.T, cfg cordon.Config, dir string) (server *exec.Cmd, url string) {
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(cfg.Bin, "cordon"), args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CORDON_HOME="+cfg.Home, "CORDON_CACHE="+cfg.Cache, "CORDON_TOKEN="+key)
		return cmd
	}
	args := []string{"serve", "--listen", "127.0.0.1:0", "--warm", "1", "--profile", "./agent.toml"}
	if _, err := os.Stat(filepath.Join(dir, "agent.toml")); err != nil {
		if err := os.WriteFile(filepath.Join(dir, "agent.toml"), []byte("version = 1\nallow-host = [\"api.test\"]\nroute = [\"https://api.test=http://127.0.0.1:1\"]\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		out, err := command(args...).CombinedOutput()
		_, digest, asked := strings.Cut(string(out), "add --approve ")
		if err == nil || !asked {
			t.Fatalf("with no approval: %v\n%s", err, out)
		}
		args = append(args, "--approve", strings.TrimSpace(digest))
	}
	server = command(args...)
	server.Stderr = t.Output()
	stdout, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = server.Wait()
	})
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if url = strings.TrimSpace(strings.TrimPrefix(line, "listening on ")); !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("it printed %q", line)
	}
	return server, url
}

func TestFullRealSDKs(t *testing.T) {
	_, url := serve(t, configure(t, cordon.Command{}).Cordon, t.TempDir())
	run := func(t *testing.T, variable string, args ...string) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Env = []string{variable, "E2B_API_URL=" + url, "E2B_SANDBOX_URL=" + url, "E2B_API_KEY=" + key}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	t.Run("Python", func(t *testing.T) {
		t.Parallel()
		dir := installed(t, "python3 -m venv venv && venv/bin/pip install -q --no-deps --no-compile -r requirements.txt", "requirements.txt")
		run(t, "PYTHONUTF8=1", filepath.Join(dir, "venv/bin/python"), "testdata/sdk/client.py")
	})
	t.Run("JavaScript", func(t *testing.T) {
		t.Parallel()
		dir := installed(t, "npm ci --ignore-scripts --no-audit --no-fund", "package.json", "package-lock.json")
		run(t, "NODE_PATH="+filepath.Join(dir, "node_modules"), "node", "testdata/sdk/client.cjs")
	})
}

func TestFullSandboxesDieWithAKilledServer(t *testing.T) {
	cfg, dir := configure(t, cordon.Command{}), t.TempDir()
	g := &rig{T: t, Server: &Server{cfg: cfg}}
	server, url := serve(t, cfg.Cordon, dir)
	post := func(path, token string, status int) (a access) {
		t.Helper()
		r, _ := http.NewRequest(http.MethodPost, url+path, nil)
		r.Header.Set("X-API-Key", token)
		answer, err := http.DefaultClient.Do(r)
		if err != nil || answer.StatusCode != status {
			t.Fatalf("%s: got %v, %v, want %d", path, answer, err, status)
		}
		defer answer.Body.Close()
		_ = json.NewDecoder(answer.Body).Decode(&a) // not every answer has one
		return a
	}
	paused, running := post("/v2/sandboxes", key, 201), post("/v2/sandboxes", key, 201)
	post("/v2/sandboxes", "", 401)
	post("/v2/sandboxes", running.Token, 401)
	post("/sandboxes/"+paused.ID+"/pause", key, 204)
	if err := server.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	g.await("the sandboxes to stop", func() bool {
		return !slices.ContainsFunc(g.disks(), func(s cordon.SandboxInfo) bool { return s.State != "stopped" })
	})

	server, url = serve(t, cfg.Cordon, dir)
	post("/v2/sandboxes/"+running.ID+"/connect", key, 404)
	post("/v2/sandboxes/"+paused.ID+"/connect", key, 200)
	_ = server.Process.Signal(syscall.SIGTERM)
	err := server.Wait()
	if disks := g.disks(); err != nil || len(disks) != 1 || disks[0].Name != paused.ID || disks[0].State != "stopped" {
		t.Errorf("it ended with %v, and left %+v", err, disks)
	}
}
