package alarm_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/statement"
)

// secret is the part of a webhook's URL that no error may contain.
const secret = "s3cret-token"

type request struct{ method, path, contentType, body string }

// startReceiver starts a server that records each request and then calls handler.
func startReceiver(t *testing.T, handler http.HandlerFunc) (alarm.Webhook, <-chan request) {
	requests := make(chan request, 20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		requests <- request{r.Method, r.URL.Path, r.Header.Get("Content-Type"), string(body)}
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return alarm.Webhook(server.URL + "/" + secret), requests
}

func newStatusHandler(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func abortConnection(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestWebhookSend(t *testing.T) {
	t.Run("posts_json", func(t *testing.T) {
		webhook, requests := startReceiver(t, newStatusHandler(http.StatusNoContent))
		require.NoError(t, webhook.Send(t.Context(), alarm.Alarm{
			Kind: alarm.Late, Date: statement.DateOf(time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC)),
			WorkflowID: "statements-2026-01-15", RunID: "run", Text: `run "starter status"`,
		}))
		require.Len(t, requests, 1)
		actual := <-requests
		require.Equal(t, request{http.MethodPost, "/" + secret, "application/json", actual.body}, actual)
		require.JSONEq(
			t,
			`{"kind": "late", "date": "2026-01-15", "workflow_id": "statements-2026-01-15", "run_id": "run",
		"text": "run \"starter status\""}`,
			actual.body,
		)
	})

	t.Run("escapes_slack_markup", func(t *testing.T) {
		webhook, requests := startReceiver(t, newStatusHandler(http.StatusOK))
		require.NoError(t, webhook.Send(t.Context(), alarm.Alarm{Text: "<!channel> R&D &lt;"}))
		var actual alarm.Alarm
		require.NoError(t, json.Unmarshal([]byte((<-requests).body), &actual))
		require.Equal(t, "&lt;!channel&gt; R&amp;D &amp;lt;", actual.Text)
	})

	t.Run("fails_on_redirect", func(t *testing.T) {
		for _, status := range []int{http.StatusFound, http.StatusTemporaryRedirect} {
			webhook, requests := startReceiver(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/moved" {
					http.Redirect(w, r, "/moved", status)
				}
			})
			require.ErrorContains(t, webhook.Send(t.Context(), alarm.Alarm{}), "status "+strconv.Itoa(status))
			require.Len(t, requests, 1)
		}
	})

	t.Run("does_not_retry_and_omits_url_from_error", func(t *testing.T) {
		for expected, handler := range map[string]http.HandlerFunc{
			"webhook returned status 404": func(w http.ResponseWriter, r *http.Request) {
				http.Error(w, "there is no "+r.URL.Path, http.StatusNotFound)
			},
			"webhook returned status 500": newStatusHandler(http.StatusInternalServerError),
			"webhook request failed":      abortConnection,
		} {
			webhook, requests := startReceiver(t, handler)
			err := webhook.Send(t.Context(), alarm.Alarm{})
			require.ErrorContains(t, err, expected)
			require.NotContains(t, err.Error(), secret)
			require.Len(t, requests, 1)
		}
	})

	t.Run("returns_on_context_cancellation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		webhook, _ := startReceiver(t, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
		})
		err := webhook.Send(ctx, alarm.Alarm{})
		require.ErrorIs(t, err, context.Canceled)
		require.NotContains(t, err.Error(), secret)
	})

	t.Run("omits_unparsable_url_from_error", func(t *testing.T) {
		webhook, requests := startReceiver(t, newStatusHandler(http.StatusOK))
		err := (webhook + "\n").Send(t.Context(), alarm.Alarm{})
		require.ErrorContains(t, err, "DAYBOOK_WEBHOOK_URL must be")
		require.NotContains(t, err.Error(), secret)
		require.Empty(t, requests)
	})
}

func TestWebhookValidate(t *testing.T) {
	for _, valid := range []alarm.Webhook{"", "http://hooks.invalid/x", "https://hooks.invalid:8443/x?y=z"} {
		require.NoError(t, valid.Validate(), valid)
	}
	for _, prefix := range []alarm.Webhook{"", "hooks.invalid/", "ftp://hooks.invalid/", "https:///", "https://%zz/"} {
		err := (prefix + secret).Validate()
		require.ErrorContains(t, err, "DAYBOOK_WEBHOOK_URL must be", prefix)
		require.NotContains(t, err.Error(), secret)
	}
}
