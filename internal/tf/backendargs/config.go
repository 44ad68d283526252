package backendargs

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/tf/eval"
)

// decode fills the targets of the arguments that are set.
func (s Settings) decode(arguments []Argument) error {
	for _, a := range arguments {
		switch found := s.Find(a.Names...); {
		case found.Err != nil:
			return found.Err
		case found.Value.IsNull(), gocty.FromCtyValue(found.Value, a.target) == nil:
		case found.Value.Type() == cty.Number:
			return found.At.Errorf("%s must be a whole number that is not negative or huge", a.Names[0])
		default:
			return found.At.Errorf("%s holds a null; remove it", a.Names[0])
		}
	}
	return nil
}

// Lock returns a Config with only the arguments that name the state and choose its lock.
func (s Settings) Lock() (backend.Config, error) {
	var d decoded
	err := s.decode(slices.DeleteFunc(d.deciding(), func(a Argument) bool { return a.Decides == WhichServer }))
	return d.Config, err
}

// Config returns the Config without its Environ, and warnings. Relative paths start at dir.
func (s Settings) Config(dir string, env eval.Env) (_ backend.Config, warnings []error, _ error) {
	var d decoded
	if err := cmp.Or(s.decode(d.all()), s.finishRoles(&d)); err != nil {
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

// Retired says what to do about an argument that no Terraform with use_lockfile accepts, or returns "".
func (s Settings) Retired() string {
	for _, name := range slices.Sorted(maps.Keys(retired)) {
		if found := s.Find(name); found.IsSet() {
			return found.At.Errorf("Terraform 1.10 and later reject %s, so first %s", name, retired[name]).Error()
		}
	}
	return ""
}
