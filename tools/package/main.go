// Command package writes the generated files of a package: manual pages, shell
// completions and third-party notices, or else the Python wheel. Run it at the root of the repository.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"example.com/cordon/internal/cli"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2:
		err = generate(args[0], args[1])
	case len(args) > 3 && args[0] == "wheel":
		err = writeWheel(args[1], args[2], args[3:])
	default:
		fmt.Fprintln(os.Stderr, "usage: package VERSION SHARE-FOLDER, or package wheel VERSION FOLDER PROGRAM...")
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "package:", err)
		os.Exit(1)
	}
}

func generate(version, share string) error {
	root := cli.Root()
	root.DisableAutoGenTag = true
	for name, write := range map[string]func(io.Writer) error{
		"bash-completion/completions/cordon":    func(w io.Writer) error { return root.GenBashCompletionV2(w, true) },
		"zsh/site-functions/_cordon":            root.GenZshCompletion,
		"fish/vendor_completions.d/cordon.fish": func(w io.Writer) error { return root.GenFishCompletion(w, true) },
		"doc/cordon/THIRD-PARTY-NOTICES":        writeNotices,
	} {
		var content bytes.Buffer
		path := filepath.Join(share, name)
		if err := errors.Join(write(&content), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content.Bytes(), 0o644)); err != nil {
			return err
		}
	}
	man := filepath.Join(share, "man", "man1")
	if err := os.MkdirAll(man, 0o755); err != nil {
		return err
	}
	return doc.GenManTree(root, &doc.GenManHeader{Source: "Cordon " + version, Manual: "Cordon"}, man)
}
