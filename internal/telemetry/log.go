// Package telemetry creates a worker's logger and its Prometheus metrics. It has no global state, so several workers
// can run in one process, and the host program's metrics are unaffected. It is not part of the supported API.
//
// There are two kinds of metric. Most are per-worker, and are summed across workers. The gauges set by
// [Metrics.SetGauges] are deployment-wide: every worker exports the same values, so aggregate them with max().
package telemetry

import (
	"io"

	"go.temporal.io/sdk/log"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// NewLogger returns a logger that writes one line of JSON for each entry. JSON escapes line breaks, so text from a
// statement cannot forge a log line.
func NewLogger(w io.Writer, level zapcore.Level) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(config), zapcore.Lock(zapcore.AddSync(w)), level))
}

// NewTemporalLogger adapts a zap logger to the Temporal SDK's interface.
func NewTemporalLogger(logger *zap.Logger) log.Logger { return sdkLogger{logger.Sugar()} }

type sdkLogger struct{ zap *zap.SugaredLogger }

func (l sdkLogger) Debug(message string, pairs ...any) { l.zap.Debugw(message, pairs...) }
func (l sdkLogger) Info(message string, pairs ...any)  { l.zap.Infow(message, pairs...) }
func (l sdkLogger) Warn(message string, pairs ...any)  { l.zap.Warnw(message, pairs...) }
func (l sdkLogger) Error(message string, pairs ...any) { l.zap.Errorw(message, pairs...) }
