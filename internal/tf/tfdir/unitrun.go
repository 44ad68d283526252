package tfdir

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/statelock/statelock/backend"
)

// dataDirectories returns each place in which the unit has been initialised.
func (u *unit) dataDirectories() []string {
	data := cmp.Or(u.dir.env.get("TF_DATA_DIR"), defaultDataDir)
	if filepath.IsAbs(data) {
		return []string{data}
	}
	var found []string
	note := func(dir string) {
		if isDirectory(filepath.Join(dir, data)) {
			found = append(found, filepath.Join(dir, data))
		}
	}
	note(u.dir.path)
	_ = filepath.WalkDir(u.cache(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if entry.Name() == ".git" || entry.Name() == filepath.Base(data) {
				return fs.SkipDir
			}
			note(path)
		}
		return nil
	})
	return found
}

// cache returns the directory under which Terragrunt runs the client for this unit.
func (u *unit) cache() string {
	shared := cmp.Or(u.terragrunt.get("TG_DOWNLOAD_DIR"), u.config.DownloadDir.Value)
	absolute, err := filepath.Abs(u.dir.path)
	if shared == "" || err != nil {
		return filepath.Join(u.dir.path, terragruntCache)
	}
	return filepath.Join(u.terragrunt.resolvePath(u.dir.path, shared), cacheName(absolute))
}

func (u *unit) iamRole() role {
	return role{
		ARN:     cmp.Or(u.terragrunt.get("TG_IAM_ASSUME_ROLE"), u.config.Role.Value),
		Session: cmp.Or(u.terragrunt.get("TG_IAM_ASSUME_ROLE_SESSION_NAME"), u.config.RoleSession.Value),
		Seconds: u.config.RoleSeconds.Value,
		Token:   cmp.Or(u.terragrunt.get("TG_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN"), u.config.WebIdentityToken.Value),
	}
}

// assumeRole adds the role that Terragrunt assumes before it starts the client.
func (u *unit) assumeRole(c *backend.Config) {
	r, duration := u.role, time.Duration(u.role.Seconds)*time.Second
	switch {
	case r.ARN == "" || c.AccessKey != "" || c.AssumeRoleWithWebIdentity != nil:
	case r.Token != "":
		c.AssumeRoleWithWebIdentity = &backend.WebIdentity{RoleARN: r.ARN, SessionName: r.Session, Duration: duration}
		path := u.terragrunt.resolvePath(u.dir.path, r.Token)
		if _, err := os.Stat(path); err == nil {
			c.AssumeRoleWithWebIdentity.TokenFile = escapeDollars(path)
		} else {
			c.AssumeRoleWithWebIdentity.Token = r.Token
		}
	case c.AssumeRole == nil:
		c.AssumeRole = &backend.AssumeRole{RoleARN: r.ARN, SessionName: r.Session, Duration: duration}
	case c.AssumeRole.RoleARN != r.ARN:
		u.warn("Terragrunt assumes a role of its own before the backend's role; lockctl assumes the backend's role directly")
	}
}
