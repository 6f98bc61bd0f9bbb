package temporalclient

import (
	"context"
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/activities"
)

// RegisterSearchAttributes adds Daybook's search attributes to the namespace if they do not exist, so that workflows
// can be filtered by date and outcome.
func RegisterSearchAttributes(ctx context.Context, c client.Client, namespace string) error {
	_, err := c.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{
		Namespace: namespace,
		SearchAttributes: map[string]enums.IndexedValueType{
			activities.DateAttribute.GetName():    enums.INDEXED_VALUE_TYPE_KEYWORD,
			activities.OutcomeAttribute.GetName(): enums.INDEXED_VALUE_TYPE_KEYWORD,
		},
	})
	if _, exists := errors.AsType[*serviceerror.AlreadyExists](err); exists {
		return nil
	}
	return err
}
