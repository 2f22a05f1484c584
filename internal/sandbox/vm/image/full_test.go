//go:build full

package image_test

import (
	"testing"

	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
)

func TestFullFirstRunWithNoPackageLists(t *testing.T) {
	t.Setenv("APT_CONFIG", write(t, `Dir::State::Lists "`+t.TempDir()+`"; Dir::Cache "`+t.TempDir()+`";`))
	wantDistribution(t, image.Open(image.Config{Cache: store.OpenCache(t.TempDir()), Notice: t.Logf}))
}
