package tfdir

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/tf/eval"
)

// decode fills the fields whose arguments are set.
func (s Settings) decode(fields []field) error {
	for _, f := range fields {
		switch found := s.Find(f.names...); {
		case found.Err != nil:
			return found.Err
		case found.Value.IsNull(), gocty.FromCtyValue(found.Value, f.target) == nil:
		case found.Value.Type() == cty.Number:
			return found.At.Errorf("%s must be a whole number that is not negative or huge", f.names[0])
		default:
			return found.At.Errorf("%s holds a null; remove it", f.names[0])
		}
	}
	return nil
}

// Lock returns a Config with only the arguments that name the state and choose its lock.
func (s Settings) Lock() (backend.Config, error) {
	var d decoded
	err := s.decode(d.lockFields())
	return d.Config, err
}

// config returns the Config without its Environ, and warnings. Relative paths start at dir.
func (s Settings) config(dir string, env eval.Env) (_ backend.Config, warnings []error, _ error) {
	var d decoded
	if err := cmp.Or(s.decode(d.fields()), s.finishRoles(&d)); err != nil {
		return backend.Config{}, nil, err
	}
	d.MaxRetries = int(d.maxRetries)
	if d.httpProxy != nil {
		d.HTTPProxy, d.DisableHTTPProxy = *d.httpProxy, *d.httpProxy == ""
	}
	if d.httpsProxy != nil {
		d.HTTPSProxy, d.DisableHTTPSProxy = *d.httpsProxy, *d.httpsProxy == ""
	}
	if d.credentialsFile != "" && len(d.SharedCredentialsFiles) == 0 {
		d.SharedCredentialsFiles = []string{d.credentialsFile}
	}
	d.CustomCABundle, d.identity.TokenFile = env.ConfigPath(dir, d.CustomCABundle), env.ConfigPath(dir, d.identity.TokenFile)
	for _, paths := range [][]string{d.SharedConfigFiles, d.SharedCredentialsFiles} {
		for i, path := range paths {
			paths[i] = env.ConfigPath(dir, path)
		}
	}
	needsEncrypt := func(name string, key *string) {
		if !d.Encrypt && *key != "" {
			*key, warnings = "", append(warnings, s[name].At.Errorf("%s is ignored without encrypt = true, as Terraform and OpenTofu ignore it", name))
		}
	}
	needsEncrypt("kms_key_id", &d.KMSKeyID)
	needsEncrypt("sse_customer_key", &d.SSECustomerKey)
	return d.Config, warnings, nil
}

// finishRoles puts the roles into the Config, if there are any.
func (s Settings) finishRoles(d *decoded) (err error) {
	duration := func(name, value string) time.Duration {
		parsed, parseErr := time.ParseDuration(cmp.Or(value, "0s"))
		if parseErr != nil || parsed < 0 {
			err = s.Find(name).At.Errorf(`%s must be a duration, as in "1h" or "15m"`, name)
		}
		return parsed
	}
	d.role.Duration = cmp.Or(duration("assume_role.duration", d.roleDuration), time.Duration(d.roleSeconds)*time.Second)
	d.identity.Duration = duration(webIdentity+".duration", d.identityDuration)
	if s.Find(webIdentity).IsSet() {
		d.AssumeRoleWithWebIdentity = &d.identity
	}
	if object := s.Find("assume_role"); d.role.RoleARN != "" {
		d.AssumeRole = &d.role
	} else if object.IsSet() && !s.Find("assume_role.role_arn").IsSet() {
		return object.At.Errorf("assume_role has no role_arn; add it")
	}
	return err
}

// checkState fails unless c names one state beyond doubt. The backend is declared at the given place.
func (s Settings) checkState(c backend.Config, at eval.Place) error {
	switch {
	case c.Bucket == "" || c.Key == "":
		return at.Because(ErrPartial, "the backend has no %s; set it here or run init, "+
			"or pass what init is given with --backend-config FILE or --backend-config %[1]s=VALUE", Missing(c))
	case strings.Contains(c.Bucket, "/") && !strings.HasPrefix(c.Bucket, "arn:"):
		return s.Find("bucket").At.Errorf("the bucket %q has a slash; a store may ignore that, but a lock table does not, "+
			"so the two names would not block each other; give the bucket's name alone, and put any folder in key", c.Bucket)
	}
	return nil
}

// Missing returns "bucket" if c has none, and otherwise "key".
func Missing(c backend.Config) string {
	if c.Bucket == "" {
		return "bucket"
	}
	return "key"
}

// Retired returns a problem for an argument that no Terraform with use_lockfile accepts, or nil.
func (s Settings) Retired() error {
	for _, name := range slices.Sorted(maps.Keys(retired)) {
		if found := s.Find(name); found.IsSet() {
			return found.At.Errorf("Terraform 1.10 and later reject %s, so first %s", name, retired[name])
		}
	}
	return nil
}
