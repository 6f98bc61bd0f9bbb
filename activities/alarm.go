package activities

import (
	"context"

	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/alarm"
)

// LogAlarm logs an alarm and, unless it is a notice, increments the alarm metric. It does not require PostgreSQL.
func (a *Activities) LogAlarm(ctx context.Context, in alarm.Alarm) error {
	in = in.WithDeployment(a.Health.getDeploymentName(ctx))
	fields := []zap.Field{
		zap.String("alarm", string(in.Kind)),
		zap.Stringer("date", in.Date),
		zap.String("run", in.RunID),
	}
	if in.Deployment != "" {
		fields = append(fields, zap.String("deployment", in.Deployment))
	}
	if in.Kind.IsNotice() {
		a.Logger.Info(in.Text, fields...)
		return nil
	}
	a.Logger.Error(in.Text, fields...)
	a.Metrics.CountAlarm(in.Kind)
	return nil
}

// SendAlarm posts an alarm to the webhook, if one is configured.
func (a *Activities) SendAlarm(ctx context.Context, in alarm.Alarm) error {
	if a.Webhook == "" {
		return nil
	}
	return a.Webhook.Send(ctx, in.WithDeployment(a.Health.getDeploymentName(ctx)))
}
