package db_test

import (
	"testing"

	"go.temporal.io/sdk/testsuite"
	"go.uber.org/zap"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/timeouts"
)

// An open workflow from before the change "read-day-activity" may have scheduled this activity.
func TestSettleActivityWithoutPassNumberIsReadOnly(t *testing.T) {
	f := newPooledFixture(t)
	f.insertPoolRow(testDate, "a", "acct")
	f.writeBatch(f.readBatch(testDate, f.planFullPass(testDate), 1))

	logger := zap.NewNop()
	metrics, err := telemetry.NewMetrics("eu", logger)
	f.NoError(err)
	health := activities.NewHealth(f.DB, new(isolate.Caller), timeouts.NewDefaultConfig(), logger, metrics)
	settle := (&activities.Activities{DB: f.DB, Health: health, Logger: logger}).Settle
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivity(settle)
	encoded, err := env.ExecuteActivity(settle, activities.SettleInput{Date: testDate})
	f.NoError(err)

	var result activities.ReadDayResult
	f.NoError(encoded.Get(&result))
	f.EqualValues(1, result.Day.Recorded)
	f.Equal(model.Running, f.GetDay(testDate).State)
}
