package operator_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

type policy struct {
	Version   string
	Statement []statement
}

type statement struct {
	Effect           string
	Action, Resource []string
	Condition        map[string]map[string][]string `json:",omitempty"`
}

// policies joins the policies under these headings of the docs, for the sandbox's bucket.
func (b *sandbox) policies(headings ...string) (all policy) {
	b.Helper()
	rename := strings.NewReplacer(":::tfstate", ":::"+b.Bucket, `"tfstate/`, `"`+b.Bucket+"/")
	for _, heading := range headings {
		one := testbed.DecodeJSON[policy](b, rename.Replace(jsonBlock(section(b.T, "reference/permissions.md", heading))))
		all.Version, all.Statement = one.Version, append(all.Statement, one.Statement...)
	}
	return all
}

var linkText = regexp.MustCompile(`\[(.*?)\]`)

// policiesTo returns what the docs' first table says to attach for these purposes.
func (b *sandbox) policiesTo(purposes ...string) policy {
	b.Helper()
	var headings []string
	for _, row := range tableRows(section(b.T, "reference/permissions.md", "Permissions")) {
		if slices.Contains(purposes, row[0]) {
			for _, link := range linkText.FindAllStringSubmatch(row[1], -1) {
				headings = append(headings, link[1])
			}
		}
	}
	if len(headings) == 0 {
		b.Fatalf("the page has no row for %q", purposes)
	}
	return b.policies(headings...)
}

func (b *sandbox) workOnTheState() string {
	return "Work on the state in mode " + map[clients.Mode]string{clients.Lockfile: "s3", clients.Table: "dynamodb", clients.Dual: "dual"}[b.Mode]
}

func (p policy) keep(wanted func(statement int, action string) bool) policy {
	kept := policy{Version: p.Version}
	for i, s := range p.Statement {
		if s.Action = slices.DeleteFunc(slices.Clone(s.Action), func(action string) bool { return !wanted(i, action) }); len(s.Action) > 0 {
			kept.Statement = append(kept.Statement, s)
		}
	}
	return kept
}

func (p policy) without(actions ...string) policy {
	return p.keep(func(_ int, action string) bool { return !slices.Contains(actions, action) })
}

// allows judges a DynamoDB request by its operation and its key, since dynalite has no IAM.
func (p policy) allows(r faultproxy.Request) bool {
	var body struct {
		Key, Item struct{ LockID struct{ S string } }
	}
	if json.Unmarshal(r.Body, &body) != nil {
		return false
	}
	return slices.ContainsFunc(p.Statement, func(s statement) bool {
		patterns := s.Condition["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]
		return slices.Contains(s.Action, "dynamodb:"+r.Operation) && (patterns == nil || slices.ContainsFunc(patterns, func(pattern string) bool {
			pattern = "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
			return regexp.MustCompile(pattern).MatchString(body.Key.LockID.S + body.Item.LockID.S)
		}))
	})
}

// restrict leaves the sandbox's user with this policy alone.
func (b *sandbox) restrict(p policy) {
	b.Helper()
	forS3, err := json.Marshal(p.keep(func(_ int, action string) bool { return strings.HasPrefix(action, "s3:") }))
	testbed.Must(b, err)
	b.Route.S3 = b.Servers.S3.User(b, string(forS3))
	b.ProxyTable().Add(always(faultproxy.Not(p.allows), tableDenied))
}

func (b *sandbox) rewriteWithTheLibrary() {
	b.Helper()
	config := backend.Config{
		Bucket: b.Bucket, Key: key, UseLockfile: b.Mode != clients.Table, AccessKey: b.Route.S3.AccessKey, SecretKey: b.Route.S3.SecretKey,
		Endpoints: backend.Endpoints{S3: b.Route.S3.Endpoint, DynamoDB: b.Route.DynamoDB.Endpoint},
	}
	if b.Mode != clients.Lockfile {
		config.DynamoDBTable = b.Table
	}
	opened, err := backend.Open(b.Context(), config)
	testbed.Must(b, err)
	defer opened.Close()
	state, err := opened.Lock(b.Context(), "default", lock.Request{Lease: time.Minute})
	testbed.Must(b, err)
	data, err := state.Read(b.Context())
	testbed.Must(b, err)
	testbed.Must(b, state.Write(b.Context(), append(data, '\n')))
	testbed.Must(b, state.Unlock(b.Context()))
}

func TestEachModesPoliciesSufficeForItsStateAndNoOther(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		b.restrict(b.policiesTo(b.workOnTheState()))
		c := b.client(tools.Terraform, nil)
		c.Init(b)
		c.Apply(b, "one")
		b.RunCommand(0, "lock", key)
		testbed.WantText(b, b.RunCommand(0, "show", key).Stdout, "held")
		b.RunCommand(0, "unlock", key, "--yes")
		clients.WantExit(b, 0, clients.Run(b, c.Lockctl(b, "run", "--", c.Path(), "apply", "-auto-approve", "-var=value=two")))
		b.rewriteWithTheLibrary()
		testbed.WantText(b, c.Value(b), "two")
		wrapped := clients.Run(b, c.Lockctl(b, "wrap", "--", c.Path(), "apply", "-auto-approve", "-var=value=three"))
		clients.WantExit(b, 0, wrapped)
		if strings.Contains(wrapped.Stderr, "own locking") {
			b.Errorf("wrap took no lease:\n%s", wrapped.Stderr)
		}
		testbed.WantText(b, c.Value(b), "three")
		testbed.WantText(b, b.RunCommand(1, "lock", "other.tfstate").Stderr, "access denied")
	})
}

func TestTheLockfilePoliciesHaveNoActionOnObjectsToSpare(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	for i, s := range (&sandbox{t, clients.Sandbox{TB: t}}).policies("State", "Lockfile").Statement {
		for _, spared := range s.Action {
			if spared == "s3:ListBucket" {
				continue // Only AWS needs it, to answer 404.
			}
			t.Run(spared, func(t *testing.T) {
				t.Parallel()
				b := newSandbox(t, clients.Lockfile)
				b.restrict(b.policies("State", "Lockfile").keep(func(j int, action string) bool { return j != i || action != spared }))
				c := b.client(tools.Terraform, nil)
				r := c.Run(b, "init")
				if r.ExitCode == 0 {
					r = c.Run(b, "apply", "-auto-approve")
				}
				testbed.WantText(b, clients.WantExit(b, 1, r).Output, "403")
			})
		}
	}
}

func TestTheWorkspacesPolicySuffices(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	b.restrict(b.policiesTo(b.workOnTheState(), "Use workspaces"))
	c := b.client(tools.Terraform, nil)
	c.Init(b)
	c.MustRun(b, "workspace", "new", "blue")
	c.Apply(b, "one")
	c.MustRun(b, "workspace", "select", "default")
	c.MustRun(b, "workspace", "delete", "-force", "blue")
}

func TestTheQueuePolicySufficesAndWithoutItThereIsOneWarning(t *testing.T) {
	testbed.OnlyLong(t)
	inEveryMode(t, func(b *sandbox) {
		b.RunCommand(0, "lock", key)
		b.restrict(b.policiesTo(b.workOnTheState()))
		denied := b.RunCommand(75, "lock", key, "--queue", "--wait", "1s").Stderr
		testbed.Equal(b, "warnings", strings.Count(denied, "cannot use the queue"), 1)
		testbed.WantText(b, denied, "access denied", ".tflock.queue")
		if r := b.RunCommand(0, "show", key, "--json"); r.Stderr != "" || strings.Contains(r.Stdout, `"waiting"`) {
			b.Errorf("show knows nothing of the queue, and should be silent about it: %v", r)
		}

		b.restrict(b.policiesTo(b.workOnTheState(), "Wait with --queue"))
		testbed.WantText(b, b.RunCommand(75, "lock", key, "--queue", "--wait", "1s").Stderr, "place: 1")
		testbed.Equal(b, "the queue afterwards", b.Object(key+".tflock.queue"), "")
	})
}

func TestTheListPolicySufficesToSeeLocksAndNotToBreakThem(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	b.RunCommand(0, "lock", key, "--id", "the-id")
	b.restrict(b.policiesTo("Run list"))
	testbed.WantText(b, b.RunCommand(0, "list", "", "--json").Stdout, "the-id")
	testbed.WantText(b, b.RunCommand(0, "show", key, "--json").Stdout, "the-id", `"waiting": []`)
	testbed.WantText(b, b.RunCommand(1, "unlock", key, "--yes").Stderr, "access denied")
}

func TestTheSetupAndDoctorPoliciesSuffice(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := emptySandbox(t, testbed.Shared(t), clients.Dual)
	b.restrict(b.policiesTo("Run setup"))
	if r := b.setup(); r.Versioning != "enabled" || r.TableStatus != "created" {
		t.Errorf("got %+v", r)
	}
	b.restrict(b.policiesTo("Run doctor"))
	for _, target := range []string{key, ""} {
		for _, c := range b.doctor(0, target).Checks {
			if c.Status == "not_checked" || strings.Contains(c.Detail, "denied") {
				t.Errorf("got %+v", c)
			}
		}
	}
	b.wantEmpty()
}

func TestTheMigrationPoliciesSuffice(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	c := b.client(tools.Terraform, nil)
	c.Init(b)
	c.Apply(b, "one")
	// This makes the digest stale, and the ETag no MD5.
	_, err := b.Servers.S3.S3Client(b).PutObject(t.Context(), &s3.PutObjectInput{
		Bucket: &b.Bucket, Key: new(key), Body: strings.NewReader(`{"version":4}`), ServerSideEncryption: "aws:kms", SSEKMSKeyId: new(testbed.KMSKeyID),
	})
	testbed.Must(b, err)

	b.restrict(b.policiesTo("Run migrate status or edit"))
	testbed.WantText(b, b.RunCommand(3, "migrate status", "").Stdout, "stale")
	b.restrict(b.policiesTo("Run the other migrate commands"))
	for _, command := range []string{"repair", "seal", "unseal", "seal", "drop-table"} {
		b.RunCommand(0, "migrate "+command, "", "--yes")
	}
}

func TestTheRecoveryPolicySufficesToKeepACopyAndMergeIt(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	c := b.client(tools.Terraform, nil)
	c.Init(b)
	applyUnableToSave := func(p policy) string {
		p.Statement = append(p.Statement, statement{Effect: "Deny", Action: []string{"s3:PutObject"}, Resource: []string{"arn:aws:s3:::" + b.Bucket + "/" + key}})
		b.restrict(p)
		return clients.Run(b, c.Lockctl(b, "wrap", "--", c.Path(), "apply", "-auto-approve", "-var=value=kept")).Stderr
	}
	testbed.WantText(b, applyUnableToSave(b.policiesTo(b.workOnTheState())), key+".errored.", "lockctl recover")

	b.restrict(b.policiesTo(b.workOnTheState()))
	if r := b.RunCommand(0, "recover", key, "--yes"); strings.Contains(r.Stderr, "warning") {
		t.Errorf("got %v", r)
	}
	testbed.WantText(b, b.Object(key), "kept")
}

func TestReadingSufficesForASpeculativePlan(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	b.restrict(b.policiesTo(b.workOnTheState()).keep(func(_ int, action string) bool {
		return strings.Contains(action, ":Get") || strings.Contains(action, ":List")
	}))
	c := b.client(tools.Terraform, nil)
	c.Init(b)
	clients.WantExit(b, 0, clients.Run(b, c.Lockctl(b, "wrap", "--speculative", "--", c.Path(), "plan")))
}

func TestEachModesPoliciesSufficeToJoinALockByItsID(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	b.restrict(b.policiesTo(b.workOnTheState()))
	c := b.client(tools.Terraform, nil)
	c.Init(b)
	b.RunCommand(0, "lock", key, "--id", "mine")
	c.Env = append(c.Env, "LOCKCTL_LOCK_ID=mine")
	if r := clients.Run(b, c.Lockctl(b, "wrap", "--", c.Path(), "apply", "-auto-approve")); r.ExitCode != 0 || strings.Contains(r.Stderr, "denied") {
		t.Errorf("got %v", r)
	}
}
