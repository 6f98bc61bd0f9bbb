package check

import (
	"testing"
	"time"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestGetDayStatus(t *testing.T) {
	t.Parallel()

	t.Run("marks_open_pass_failed_only_if_workflow_is_closed", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.LoadPool(sample.Pool{Date: optest.Jan15, Statements: 1})
		_, err := f.DB.PlanPass(f.Ctx, "run", model.PassRequest{Date: optest.Jan15, RequestedAt: time.Now()})
		f.NoError(err)
		status, err := GetDayStatus(f.Ctx, f.Deployment, optest.Jan15)
		f.NoError(err)
		f.Equal(model.Running, status.State)

		f.UseFakeTemporal()
		status, err = GetDayStatus(f.Ctx, f.Deployment, optest.Jan15)
		f.NoError(err)
		f.Equal(model.Failed, status.State)
		f.Contains(status.Cause, "terminated")
	})
}
