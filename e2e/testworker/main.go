// Testworker is a worker that the end-to-end tests control through its environment:
//
//	TEST_HOOK_URL      receives a POST for each Processor call, which blocks until the response
//	TEST_FEE           is an amount that the Processor charges each statement
//	TEST_NO_PROCESSOR  disables the Processor
//	TEST_SOURCE_URL    serves the statements that the source lists
//	TEST_TIMEOUTS      is a timeouts.Config as JSON
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"os"

	sdkworker "go.temporal.io/sdk/worker"

	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/internal/worker"
	"github.com/daybook/daybook/statement"
)

func main() {
	sdkworker.SetBinaryChecksum("testworker") // otherwise the SDK hashes the whole executable on each start
	options := worker.Options{Processor: hookProcessor{}}
	if os.Getenv("TEST_SOURCE_URL") != "" {
		options.Source = listStatements
	}
	if os.Getenv("TEST_NO_PROCESSOR") != "" {
		options.Processor = nil
	}
	timeoutConfig := timeouts.NewDefaultConfig()
	if text := os.Getenv("TEST_TIMEOUTS"); text != "" {
		if err := json.Unmarshal([]byte(text), &timeoutConfig); err != nil {
			log.Fatal("TEST_TIMEOUTS: ", err)
		}
	}
	worker.Main(options, timeoutConfig)
}

type hookProcessor struct{}

func (hookProcessor) Process(ctx context.Context, batch []*statement.Statement) error {
	if err := callHook(ctx, batch); err != nil {
		return err
	}
	fee, _ := statement.ParseAmount(os.Getenv("TEST_FEE"))
	for _, s := range batch {
		if fee.IsSet() {
			chargeFee(ctx, s, fee)
		}
		switch {
		case s.Account == "panics":
			panic("cannot cope with " + s.ID)
		case s.Account == "kills":
			os.Exit(9)
		case s.Account == "ignores its context":
			select {}
		case statement.Flag(ctx, "faulty", s):
			s.Currency = "???"
		case statement.Flag(ctx, "marked", s):
			s.Details = json.RawMessage(`{"marked": true}`)
		}
	}
	return nil
}

// chargeFee adds fee to the debits. With the flag new-fees on it adds fee twice, which is wrong but passes validation.
func chargeFee(ctx context.Context, s *statement.Statement, fee statement.Amount) {
	if statement.Flag(ctx, "new-fees", s) {
		fee = fee.Add(fee)
	}
	s.Debits = s.Debits.Add(fee)
	s.Closing = s.Balance()
}

func callHook(ctx context.Context, batch []*statement.Statement) error {
	url := os.Getenv("TEST_HOOK_URL")
	if url == "" {
		return nil
	}
	var ids []string
	for _, s := range batch {
		ids = append(ids, s.ID)
	}
	body, err := json.Marshal(ids)
	if err != nil {
		return err
	}
	if statement.IsPreview(ctx) {
		url += "?preview"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if errorText, err := io.ReadAll(response.Body); err != nil || len(errorText) > 0 {
		return errors.Join(err, errors.New(string(errorText)))
	}
	return nil
}
