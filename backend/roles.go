package backend

import (
	"cmp"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"
)

func (r AssumeRole) provider(client *sts.Client) aws.CredentialsProvider {
	return stscreds.NewAssumeRoleProvider(client, r.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = r.SessionName, r.Duration
		o.ExternalID, o.SourceIdentity = optional(r.ExternalID), optional(r.SourceIdentity)
		o.Policy, o.PolicyARNs = optional(r.Policy), policies(r.PolicyARNs)
		o.TransitiveTagKeys = slices.Clone(r.TransitiveTagKeys)
		for _, name := range slices.Sorted(maps.Keys(r.Tags)) {
			o.Tags = append(o.Tags, types.Tag{Key: &name, Value: new(r.Tags[name])})
		}
	})
}

func (w WebIdentity) withEnvironment(c Config) WebIdentity {
	w.RoleARN = cmp.Or(w.RoleARN, c.getenv("AWS_ROLE_ARN"))
	w.SessionName = cmp.Or(w.SessionName, c.getenv("AWS_ROLE_SESSION_NAME"))
	if w.Token == "" {
		w.TokenFile = cmp.Or(w.TokenFile, c.getenv("AWS_WEB_IDENTITY_TOKEN_FILE"))
	}
	w.TokenFile = c.expand(w.TokenFile)
	return w
}

func (w WebIdentity) provider(client *sts.Client) aws.CredentialsProvider {
	var token stscreds.IdentityTokenRetriever = literalToken(w.Token)
	if w.TokenFile != "" {
		token = stscreds.IdentityTokenFile(w.TokenFile)
	}
	return stscreds.NewWebIdentityRoleProvider(client, w.RoleARN, token, func(o *stscreds.WebIdentityRoleOptions) {
		o.RoleSessionName, o.Duration = w.SessionName, w.Duration
		o.Policy, o.PolicyARNs = optional(w.Policy), policies(w.PolicyARNs)
	})
}

type literalToken string

func (t literalToken) GetIdentityToken() ([]byte, error) { return []byte(t), nil }

func optional(value string) *string { return override(nil, value) }

func policies(arns []string) []types.PolicyDescriptorType {
	var descriptors []types.PolicyDescriptorType
	for _, arn := range arns {
		descriptors = append(descriptors, types.PolicyDescriptorType{Arn: &arn})
	}
	return descriptors
}
