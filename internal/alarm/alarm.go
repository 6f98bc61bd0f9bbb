// Package alarm defines the alarms that Daybook raises about a day, and posts them to a webhook. It is not part of the
// supported API.
//
// The workflows decide when to raise an [Alarm], and write its text. A [Webhook] posts it as a JSON object whose field
// "text" is what Slack and similar services display:
//
//	{"kind": "late", "date": "2026-01-15", "workflow_id": "statements-2026-01-15", "run_id": "...",
//	 "text": "Daybook: 2026-01-15 has missed its deadline of 1m0s; ..."}
package alarm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/daybook/daybook/statement"
)

// Kind identifies the condition that an alarm reports.
type Kind string

// The kinds of alarm.
const (
	Late        Kind = "late"         // the run has missed its deadline, and is still running
	Failed      Kind = "failed"       // the run has failed or was cancelled
	Exceptions  Kind = "exceptions"   // the run created new exceptions
	MissingFeed Kind = "missing_feed" // fewer statements have arrived than expected
	FlagTripped Kind = "flag_tripped" // a guard has rolled back a flag
	Continuity  Kind = "continuity"   // there are new continuity breaks

	ContinuityStalled Kind = "continuity_stalled" // the continuity check fails repeatedly

	Expired            Kind = "expired"             // rows were sent for an expired day, and were discarded
	Damaged            Kind = "damaged"             // housekeeping has found a day that fails its verification
	SourceDiffers      Kind = "source_differs"      // the scheduled reconciliation has found new differences
	HousekeepingFailed Kind = "housekeeping_failed" // at least one housekeeping step failed
)

// The kinds of notice. A notice is informational and requires no operator action.
const (
	Closed   Kind = "closed"   // the books have been closed through the date
	Reopened Kind = "reopened" // the books have been reopened starting at the date
)

// IsNotice reports whether this is a kind of notice.
func (k Kind) IsNotice() bool { return k == Closed || k == Reopened }

// Kinds lists every kind of alarm, and no notice.
var Kinds = []Kind{
	Late, Failed, Exceptions, MissingFeed, FlagTripped, Continuity, ContinuityStalled,
	Expired, Damaged, SourceDiffers, HousekeepingFailed,
}

// Alarm is one alarm, and the body that is posted to the webhook. It never contains statement data.
type Alarm struct {
	Kind       Kind           `json:"kind"`
	Date       statement.Date `json:"date"`
	WorkflowID string         `json:"workflow_id"`
	RunID      string         `json:"run_id"`
	Text       string         `json:"text"`
	// Seal is set in a notice of the kind [Closed]. Text also contains it.
	Seal string `json:"seal,omitempty"`
	// Deployment is the deployment's name, if it has one. See [Alarm.WithDeployment].
	Deployment string `json:"deployment,omitempty"`
}

// textPrefix is the prefix of every alarm's Text.
const textPrefix = "Daybook"

// FormatText returns the text of an alarm. predicate completes a sentence whose subject is date, such as "has failed".
func FormatText(date statement.Date, predicate string) string {
	return fmt.Sprintf("%s: %s %s", textPrefix, date, predicate)
}

// WithDeployment returns a copy of the alarm with Deployment set. It also inserts the name into Text, the only field
// that chat services display. An empty deployment returns the alarm unchanged.
func (a Alarm) WithDeployment(deployment string) Alarm {
	if deployment != "" {
		a.Deployment = deployment
		a.Text = fmt.Sprintf("%s (%s)%s", textPrefix, deployment, strings.TrimPrefix(a.Text, textPrefix))
	}
	return a
}

// Webhook is a URL that alarms are posted to. Such a URL usually contains a secret, so errors never include it.
type Webhook string

const webhookTimeout = 5 * time.Second

// Validate returns an error unless w is empty or an HTTP or HTTPS URL.
func (w Webhook) Validate() error {
	parsed, err := url.Parse(string(w))
	if w != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		return errors.New("DAYBOOK_WEBHOOK_URL must be an http or https URL, such as https://hooks.example.com/daybook")
	}
	return nil
}

// slackEscaper escapes Slack's markup characters, so that a text cannot mention a whole channel.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Send posts the alarm as JSON. It makes one attempt, and fails unless the response has a 2xx status.
func (w Webhook) Send(ctx context.Context, a Alarm) error {
	a.Text = slackEscaper.Replace(a.Text)
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w), bytes.NewReader(body))
	if err != nil {
		return w.Validate() // err contains the URL
	}
	request.Header.Set("Content-Type", "application/json")
	// Following a redirect would turn the POST into a GET, which would lose the alarm and still report success.
	client := http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		// err is a *url.Error, which contains the URL. The wrapped error does not.
		return fmt.Errorf("webhook request failed: %w; check DAYBOOK_WEBHOOK_URL and the receiver",
			errors.Unwrap(err))
	}
	_ = response.Body.Close() // only the status matters
	if status := response.StatusCode; status/100 != 2 {
		return fmt.Errorf("webhook returned status %d; check DAYBOOK_WEBHOOK_URL and the receiver", status)
	}
	return nil
}
