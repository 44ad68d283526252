package backend

import (
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/statelock/statelock/lock"
)

// Config describes one state and how to reach it. A field has the meaning of
// the S3 backend argument of the same name unless its comment says otherwise.
// What is left empty comes from the AWS environment variables and files.
type Config struct {
	// Bucket and Key name the default workspace's state. Only [OpenBucket] takes an empty Key.
	Bucket string
	Key    string
	// WorkspaceKeyPrefix is "env:" when nil. It may point to an empty string.
	WorkspaceKeyPrefix *string

	// UseLockfile and DynamoDBTable choose the lock: a lockfile, an item in the
	// table, or both. With neither, lockfiles are used.
	UseLockfile   bool
	DynamoDBTable string
	// TrustStore declares that a custom S3 endpoint enforces conditions on
	// creates, overwrites and deletes as AWS does, which saves the requests that
	// guard against one that does not. MinIO, up to 2025.09, does not qualify.
	TrustStore bool

	// Region may be any name that a store with a custom endpoint signs with, such
	// as "zone:class".
	Region string
	// STSRegion is where AssumeRole, AssumeRoleWithWebIdentity and the account
	// checks ask STS, if not in Region.
	STSRegion string
	Endpoints Endpoints
	// UsePathStyle, when nil, is true for an S3 endpoint that is not AWS's.
	UsePathStyle         *bool
	UseFIPSEndpoint      bool
	UseDualStackEndpoint bool

	Profile                   string
	AccessKey                 string
	SecretKey                 string
	Token                     string
	SharedConfigFiles         []string
	SharedCredentialsFiles    []string
	SkipMetadataAPICheck      bool
	AssumeRole                *AssumeRole
	AssumeRoleWithWebIdentity *WebIdentity
	// AllowedAccountIDs and ForbiddenAccountIDs make Open ask STS for the account,
	// once, after any role is assumed.
	AllowedAccountIDs   []string
	ForbiddenAccountIDs []string
	// EC2MetadataServiceEndpoint is a URL. Without one,
	// EC2MetadataServiceEndpointMode chooses AWS's "IPv4" or "IPv6" address.
	EC2MetadataServiceEndpoint     string
	EC2MetadataServiceEndpointMode string

	// Encrypt asks for SSE-S3, or for SSE-C when AWS_SSE_CUSTOMER_KEY is set.
	Encrypt bool
	// KMSKeyID asks for SSE-KMS, and SSECustomerKey, 32 bytes in base64, for SSE-C.
	// Open refuses either without Encrypt, where Terraform ignores it.
	KMSKeyID       string
	SSECustomerKey string
	ACL            string
	LockTags       map[string]string
	StateTags      map[string]string
	SkipS3Checksum bool

	// CustomCABundle is the path of a PEM file.
	CustomCABundle string
	Insecure       bool
	HTTPProxy      string
	HTTPSProxy     string
	NoProxy        string
	// DisableHTTPProxy and DisableHTTPSProxy stand for http_proxy = "" and
	// https_proxy = "": requests of that scheme use no proxy, whatever else is set.
	DisableHTTPProxy  bool
	DisableHTTPSProxy bool
	// MaxRetries bounds the repeats of a request that failed for a passing
	// reason. Zero means 6, or for removing a lock, as many as fit in 30 s.
	MaxRetries int

	// Environ, when not nil, is read in place of the process's environment. It holds
	// NAME=VALUE items, later over earlier. A credential_process still inherits the process's.
	Environ []string
	// AWS, when set, stands in for the environment as the source of credentials,
	// region and HTTP client. Environ and the fields for keys, profiles, shared files,
	// the metadata service, TLS and proxies must then be empty.
	AWS *aws.Config
	// Logger receives waits, take-overs and failures that were ridden out. Nil
	// discards them. Each record comes with the context of the call behind it.
	Logger *slog.Logger
	// Observer, unless nil, is told of each lock's events and each write of a state.
	Observer lock.Observer
}

// Endpoints holds the URLs of services that are not at AWS's usual addresses.
// A URL without a scheme is https.
type Endpoints struct {
	S3       string
	DynamoDB string
	STS      string
	// SSO has no effect with Config.AWS.
	SSO string
}

// AssumeRole is a role to assume with the credentials that the rest of the
// Config gives. Only RoleARN is required.
type AssumeRole struct {
	RoleARN           string
	SessionName       string
	ExternalID        string
	SourceIdentity    string
	Duration          time.Duration
	Policy            string
	PolicyARNs        []string
	Tags              map[string]string
	TransitiveTagKeys []string
}

// WebIdentity is a role to assume with an OpenID Connect token. RoleARN,
// SessionName and TokenFile default to AWS_ROLE_ARN, AWS_ROLE_SESSION_NAME and
// AWS_WEB_IDENTITY_TOKEN_FILE.
type WebIdentity struct {
	RoleARN     string
	SessionName string
	// Token is the token itself. TokenFile is read anew at each refresh.
	Token      string
	TokenFile  string
	Duration   time.Duration
	Policy     string
	PolicyARNs []string
}
