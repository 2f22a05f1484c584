package cordon_test

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"testing"

	"example.com/cordon"
	"example.com/cordon/internal/author"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/testbin"
)

// The bundle of testdata/answer, and a place to run it.
var (
	answerBundle, reviewedIdentity string
	config                         cordon.Config
)

// beforeTests stands in for a test, for testbin, before there is one.
type beforeTests struct{ testing.TB }

func (beforeTests) Helper()                           {}
func (beforeTests) Fatal(args ...any)                 { log.Panic(args...) }
func (beforeTests) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func TestMain(m *testing.M) {
	must := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "cordon-test")
	must(err)
	defer os.RemoveAll(dir)
	config = cordon.Config{Home: dir, Cache: testbin.Cache(beforeTests{}), Bin: testbin.Bin(beforeTests{})}
	h, err := host.Open(host.Config{Home: config.Home, Cache: config.Cache, Bin: config.Bin}, nil)
	must(err)
	b, err := author.Build(context.Background(), "testdata/answer", h.BuildTools("testdata/answer"))
	must(err)
	answerBundle, reviewedIdentity = filepath.Join(dir, "answer.cordon"), string(b.Contract.Identity())
	must(b.Save(answerBundle))
	m.Run()
}
