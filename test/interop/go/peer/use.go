package peer

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"time"
)

// Colour is a client's answer to every elicitation.
const Colour = "teal"

// jobTimeout only ends a job that has failed.
const jobTimeout = 30 * time.Second

// Job is one session: the client connects, lists every page, makes each call in turn, and closes.
type Job struct {
	URL, Version string
	// SSE chooses HTTP+SSE in place of Streamable HTTP.
	SSE   bool
	Calls []struct {
		Name      string
		Arguments map[string]any
	}
	// ReleaseURL is what the client requests when it hears of progress.
	ReleaseURL string
}

// Release lets the server's Progress tool end.
func (j Job) Release() {
	response, err := http.Get(j.ReleaseURL)
	if err != nil {
		log.Fatal(err)
	}
	_ = response.Body.Close() // it is empty
}

// Outcome is what the client saw of a Job.
type Outcome struct {
	Version string
	// HasSession is true if the client was given an Mcp-Session-Id.
	HasSession bool
	Tools      []Described
	Results    []Result
	// Error is what ended the job early.
	Error string
}

// Described is a listed tool.
type Described struct{ Name, Description string }

// Result has the text of a call's result, or the error that the SDK raised.
type Result struct{ Text, Error string }

func (sdk SDK) useEach() error {
	for jobs := json.NewDecoder(os.Stdin); jobs.More(); {
		var job Job
		if err := jobs.Decode(&job); err != nil {
			return err
		}
		var outcome Outcome
		ctx, cancel := context.WithTimeout(context.Background(), jobTimeout)
		if err := sdk.Use(ctx, job, &outcome); err != nil {
			outcome.Error = err.Error()
		}
		cancel()
		if err := json.NewEncoder(os.Stdout).Encode(outcome); err != nil {
			return err
		}
	}
	return nil
}
