package mcp

import (
	"context"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const progressEvery = 2 * time.Second

// reportProgress tells a client that asked that its call is still under way, until stop
// returns. It knows only the clock, so it shows nothing of which step is running.
func reportProgress(ctx context.Context, req *sdk.CallToolRequest) (stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	ended := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		ticks := time.Tick(progressEvery)
		for waited := progressEvery; ; waited += progressEvery {
			select {
			case <-ticks:
			case <-ended:
				return
			}
			// If the client has left, the call is cancelled too.
			_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: waited.Seconds(), Message: fmt.Sprint("Under way for ", waited)})
		}
	})
	return func() {
		close(ended)
		reporter.Wait()
	}
}
