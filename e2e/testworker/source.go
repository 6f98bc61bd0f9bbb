package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/daybook/daybook/statement"
)

// listStatements streams the JSON lines that TEST_SOURCE_URL serves. The last line is {"end": true}, or has an error.
func listStatements(ctx context.Context, date statement.Date, add func(*statement.Statement) error) error {
	request, err := http.NewRequestWithContext(
		ctx,
		http.MethodGet,
		os.Getenv("TEST_SOURCE_URL")+"?date="+date.String(),
		nil,
	)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	for lines := json.NewDecoder(response.Body); ; {
		var line struct {
			statement.Statement
			End   bool
			Error string
		}
		switch err := lines.Decode(&line); {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil || line.End:
			return err
		case line.Error != "":
			return errors.New(line.Error)
		case line.Account == "checks-flag" && !statement.Flag(ctx, "to-daybook", &line.Statement):
			continue
		}
		if err := add(&line.Statement); err != nil {
			return err
		}
	}
}
