package run

import (
	"os"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/image"
)

func TestACommandInAnImageSavesALayerAndLetsGoOfIt(t *testing.T) {
	in(t, func(w *world) {
		w.request.Out = ""
		task := contract.Task{Command: []string{"true"}, CPUs: 1, Disk: contract.DefaultDisk, Limits: contract.DefaultLimits(contract.VM, false)}
		images := w.Host.Images(w.Host.Events)
		var last *Command
		for _, name := range []string{"base", "next"} {
			own, err := contract.Command(task, nil)
			w.must(err)
			w.loadOwn(own)
			w.guestDoes(vm.Result{Finished: true}, nil)
			last = command(&Command{SaveImage: name})
			_, err = w.execute(last)
			w.must(err)
			task.Image, err = images.Resolve(w.ctx, name)
			w.must(err)
		}
		w.equal([]any{w.jobs[0].SaveLayer, w.jobs[1].SaveLayer}, "[false true]")

		for _, name := range []string{"base", "next"} {
			_, err := images.Remove(name)
			w.must(err)
		}
		_, err := last.base.Save(w.ctx, "", strings.NewReader(""), image.Settings{})
		w.is(err, os.ErrClosed)
	})
}
