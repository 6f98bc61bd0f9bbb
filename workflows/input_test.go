package workflows

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
)

func requireJSON(t *testing.T, expected string, value any) {
	t.Helper()
	actual, err := json.Marshal(value)
	require.NoError(t, err)
	require.JSONEq(t, expected, string(actual))
}

func TestJSONCompatibility(t *testing.T) {
	// The histories of the latest release's open workflows contain these JSON encodings.
	t.Run("encodes_start_request_types", func(t *testing.T) {
		start := model.StartInput{
			Date: date, Rerun: true, ScheduledAt: midnight, Manual: true, Relist: true, Ahead: true,
			Cutoff: model.Cutoff{Zone: "UTC", TimeOfDay: "17:00"}, EndedBy: midnight,
		}
		requireJSON(t, `{"date": "2026-01-15", "again": true, "scheduled_at": "2026-01-16T00:00:00Z", "asked": true,
		"relist": true, "ahead": true, "end": {"zone": "UTC", "at": "17:00"},
		"ended_by": "2026-01-16T00:00:00Z"}`, start)
		in := NewDayInput(start)
		requireJSON(t, `{"scheduledAt": "2026-01-16T00:00:00Z", "list": true, "relist": true, "begun": true,
		"ahead": true}`, in)
		requireJSON(
			t,
			`{"date": "2026-01-15", "requested_at": "2026-01-16T01:00:00Z", "if_unsettled": false, "asked": true,
		"relist": "2026-01-16T00:00:00Z", "ahead": true}`,
			in.buildPassRequest(date, midnight, midnight.Add(time.Hour)),
		)

		plain := NewDayInput(model.StartInput{Date: date})
		requireJSON(t, `{"ifUnsettled": true}`, plain)
		requireJSON(t, `{"date": "2026-01-15", "requested_at": "2026-01-16T00:00:00Z", "if_unsettled": true}`,
			plain.buildPassRequest(date, midnight, midnight))
	})

	t.Run("decodes_continued_run_state", func(t *testing.T) {
		var in DayInput
		require.NoError(t, json.Unmarshal([]byte(`{"late": true, "continued": {
		"since": "2026-01-16T00:00:00Z", "searchable": true, "early": {"until": "2026-01-16T00:00:00Z", "due": true},
		"ended_at": "2026-01-16T00:00:00Z", "must_list": true, "plans": 2, "requested_at": "2026-01-16T00:00:00Z",
		"lanes": [{"home": "eu", "in_order": true, "first": 1, "last": 9, "next": 4, "away": true}],
		"failure": "batch 2: no", "tripped": ["new-fees"]}}`), &in))
		group := model.BatchGroup{PreferredRegion: "eu", InOrder: true, First: 1, Last: 9}
		require.Equal(t, DayInput{DeadlineMissed: true, Continued: &runState{
			DeadlineStart: midnight, Searchable: true, BeforeCutoff: &aheadState{Cutoff: midnight, DayEnded: true},
			EndedAt: midnight, MustList: true, PassCount: 2, RequestedAt: midnight,
			Groups:  []*batchGroup{{BatchGroup: group, Next: 4, Fallback: true}},
			Failure: "batch 2: no", TrippedFlags: []string{"new-fees"},
		}}, in)
	})
}
