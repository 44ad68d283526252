package terragrunt

import (
	"cmp"
	"os"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/tf/eval"
)

func (u *Unit) iamRole() role {
	return role{
		ARN:     cmp.Or(u.own.Get("TG_IAM_ASSUME_ROLE"), u.config.Role.Value),
		Session: cmp.Or(u.own.Get("TG_IAM_ASSUME_ROLE_SESSION_NAME"), u.config.RoleSession.Value),
		Seconds: u.config.RoleSeconds.Value,
		Token:   cmp.Or(u.own.Get("TG_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN"), u.config.WebIdentityToken.Value),
	}
}

// AssumeRole adds the role that Terragrunt assumes before it starts the client.
func (u *Unit) AssumeRole(c *backend.Config) {
	r, duration := u.role, time.Duration(u.role.Seconds)*time.Second
	switch {
	case r.ARN == "" || c.AccessKey != "" || c.AssumeRoleWithWebIdentity != nil:
	case r.Token != "":
		c.AssumeRoleWithWebIdentity = &backend.WebIdentity{RoleARN: r.ARN, SessionName: r.Session, Duration: duration}
		path := u.own.ResolvePath(u.Dir.Path, r.Token)
		if _, err := os.Stat(path); err == nil {
			c.AssumeRoleWithWebIdentity.TokenFile = eval.EscapeDollars(path)
		} else {
			c.AssumeRoleWithWebIdentity.Token = r.Token
		}
	case c.AssumeRole == nil:
		c.AssumeRole = &backend.AssumeRole{RoleARN: r.ARN, SessionName: r.Session, Duration: duration}
	case c.AssumeRole.RoleARN != r.ARN:
		u.warn("Terragrunt assumes a role of its own before the backend's role; lockctl assumes the backend's role directly")
	}
}

// role is one that Terragrunt assumes before it starts the client.
type role struct {
	ARN     string `json:"roleARN"`
	Session string `json:"roleSessionName"`
	Seconds int32  `json:"duration"`
	// Token is a web identity token, or the path of one.
	Token string `json:"webIdentityToken"`
}
