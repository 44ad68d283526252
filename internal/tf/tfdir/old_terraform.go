package tfdir

import (
	"cmp"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/tf/eval"
)

// withOldEndpoints adds the only endpoint variables that Terraform 1.5 and earlier read.
func withOldEndpoints(e eval.Env, endpoints backend.Endpoints) backend.Endpoints {
	endpoints.S3 = cmp.Or(endpoints.S3, e.Get("AWS_S3_ENDPOINT"))
	endpoints.DynamoDB = cmp.Or(endpoints.DynamoDB, e.Get("AWS_DYNAMODB_ENDPOINT"))
	return endpoints
}

// isFromOldTerraform reports whether Terraform 1.5 or earlier ran init.
func (i *initialised) isFromOldTerraform() bool {
	return i != nil && i.knows("endpoint") && !i.knows("endpoints")
}

// followOldTerraform gives c the endpoints of such a client. It fails where a newer variable
// would send us to another store, while the client goes to AWS.
func (i *initialised) followOldTerraform(c *backend.Config, env eval.Env) error {
	c.Endpoints = withOldEndpoints(env, c.Endpoints)
	check := func(endpoint, service string) error {
		for _, variable := range []string{"AWS_ENDPOINT_URL_" + service, "AWS_ENDPOINT_URL"} {
			if endpoint == "" && env.Get(variable) != "" {
				return i.at.Errorf("this was initialised by Terraform 1.5 or earlier, which ignores %s and goes to AWS; "+
					"unset that variable, or set AWS_%s_ENDPOINT too", variable, service)
			}
		}
		return nil
	}
	if err := check(c.Endpoints.S3, "S3"); err != nil || c.DynamoDBTable == "" {
		return err
	}
	return check(c.Endpoints.DynamoDB, "DYNAMODB")
}
