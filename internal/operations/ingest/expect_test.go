package ingest

import (
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestAcknowledgeShortfall(t *testing.T) {
	t.Parallel()

	t.Run("clears_missing_feed_problem", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.RecordPool(sample.Pool{Date: optest.Jan15, Statements: 3})
		short, err := SetExpectedCount(f.Ctx, f.Deployment, optest.Jan15, 5, optest.OnCall)
		f.NoError(err)
		f.EqualValues(2, short.Shortfall)

		after, arrived, err := AcknowledgeShortfall(f.Ctx, f.Deployment, optest.Jan15, optest.OnCall)
		f.NoError(err)
		f.EqualValues(3, arrived)
		f.Empty(check.FindProblems(after, true))
	})
}
