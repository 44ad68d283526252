package tfdir

import (
	"fmt"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
	"github.com/statelock/statelock/internal/tf/eval"
)

// The limits that docs/reference/directories.md states.
const maxNesting, maxReferenceDepth, maxDigits, maxFileTokens, maxFileSize = 2000, 100, 10_000, 500_000, 4 << 20

func TestDeepAndExplosiveExpressionsAreRefused(t *testing.T) {
	const depth = 20 * maxNesting
	var doubling, chain strings.Builder
	for i := range 80 {
		fmt.Fprintf(&doubling, "l%d = [local.l%d, local.l%[2]d]\n", i, i+1)
	}
	for i := range 2 * maxReferenceDepth {
		fmt.Fprintf(&chain, "l%d = local.l%d\n", i, i+1)
	}
	for _, unit := range []string{"(", "[", "{a=", "!", "-", "1+", "a?b:", "f(", `"${`, "a[", "(]"} {
		_, err := layout{files: files{"main.tf": tftest.Keyed(strings.Repeat(unit, depth))}}.load(t)
		tftest.WantProblem(t, err, "main.tf:3", "nested too deeply")
	}
	for want, f := range map[string]files{
		"nested too deeply": {"main.tf": tftest.Keyed(`"` + strings.Repeat("%{if true}", depth) + `"`)},
		"main.tf.json:1":    {"main.tf.json": strings.Repeat("[", depth)},
		"64 KiB":            {"main.tf.json": `{"terraform":{"backend":{"s3":{"key":"${` + strings.Repeat("(", 2*depth) + `"}}}}`},
		"limit is 1 MiB":    {"main.tf": tftest.Keyed("local.l0") + "locals {\nl80 = 1\n" + doubling.String() + "}"},
		"too long a chain":  {"main.tf": tftest.Keyed("local.l0") + "locals {\n" + chain.String() + "}"},
		"damaged":           {"main.tf": right, tftest.RecordFile: tftest.Record(`"acl":` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000))},
	} {
		_, err := layout{files: f}.load(t)
		tftest.WantProblem(t, err, want)
	}
}

func TestALongFileIsNotADeepOne(t *testing.T) {
	long := strings.Repeat("resource \"a\" \"b\" {\n x = [-1, a[0] + 1]\n y = \"${a}/*\"\n} // -\n", 2*maxNesting)
	if b, err := (layout{files: files{"main.tf": long + right}}).load(t); err != nil || b.Config.Key != "right" {
		t.Errorf("got %q, %v", b.Config.Key, err)
	}
}

func TestAShortExpressionCannotComputeAHugeValue(t *testing.T) {
	t.Parallel()
	ten := "[0,1,2,3,4,5,6,7,8,9]"
	loops := strings.Repeat("[for a in "+ten+" : ", 12) + `""` + strings.Repeat("]", 12)
	long := `"` + strings.Repeat("x", 30_000) + `"`
	typed := func(kind string) string { return tftest.Keyed("var.v") + "variable \"v\" {\n type = " + kind + "\n}\n" }
	for name, l := range map[string]layout{
		"loops":              {files: files{"main.tf": tftest.Keyed(loops)}},
		"for Terraform":      {files: files{"main.tf": tftest.Keyed(loops)}, client: eval.Terraform},
		"with a fallback":    {files: files{"main.tf": tftest.Keyed(`try(length(` + loops + `), "fallback")`)}},
		"in JSON":            {files: files{"a.tf.json": fmt.Sprintf(`{"terraform":{"backend":{"s3":{"key":%q}}}}`, "${"+loops+"}")}},
		"in a variable file": {files: files{"main.tf": tftest.Keyed("var.v") + tftest.Variable, "terraform.tfvars": "v = " + loops}},
		"in a backend file":  {files: files{"main.tf": right, "b.hcl": "key = " + loops}, flags: []string{"b.hcl"}},
		"in a type":          {files: files{"main.tf": typed("object({a = optional(any, " + loops + ")})")}},
		"in a template":      {files: files{"main.tf": tftest.Keyed(`"` + strings.Repeat("%{for a in "+ten+"}", 12) + strings.Repeat("%{endfor}", 12) + `"`)}},
		"exponent":           {files: files{"main.tf": tftest.Keyed("1e99999999")}},
		"exponent converted": {files: files{"main.tf": typed("number"), "terraform.tfvars": `v = "1e99999999"`}},
		"digits":             {files: files{"main.tf": tftest.Keyed(strings.Repeat("7", maxDigits+1))}},
		"replace":            {files: files{"main.tf": tftest.Keyed("replace(" + long + `, "x", "` + strings.Repeat("y", 40) + `")`)}},
		"jsondecode":         {files: files{"main.tf": tftest.Keyed(`jsondecode("` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + `")`)}},
		"long argument":      {files: files{"main.tf": tftest.Keyed(`"k"`, "shared_config_files = ["+strings.Repeat(`"a",`, 3000)+"]")}},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "loops" && strings.Contains(fmt.Sprint(l.files), "for a in") {
				testbed.OnlyLong(t) // Each loop runs up to the limit, which takes seconds with the race detector.
			}
			t.Parallel()
			_, err := l.load(t)
			tftest.WantProblem(t, err, "limit")
		})
	}
}

func TestAFileOverALimitIsAnErrorOnlyIfItMayDeclareTheBackend(t *testing.T) {
	t.Parallel()
	for _, large := range []string{
		"x = [" + strings.Repeat("1,", maxFileTokens/2) + "]\n",
		"x = <<EOF\n" + strings.Repeat("a line of a very long heredoc\n", 15_000) + "EOF\n",
	} {
		_, err := layout{files: files{"main.tf": right + large}}.load(t)
		tftest.WantProblem(t, err, "main.tf", "limit of 500,000")
		wantWarning(t, mustLoad(t, Options{Dir: files{"a.tf": large, "main.tf": right}.Write(t, t.TempDir())}), "limit of 500,000")
	}
}

func TestADirectoryOverItsLimitLosesItsLargestFiles(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	comment := "#" + strings.Repeat("-", maxFileTokens-3) + "\n"
	f := files{"a.tf": comment, "b.tf": comment, "main.tf": right}
	wantWarning(t, mustLoad(t, Options{Dir: f.Write(t, t.TempDir())}), "b.tf: with this file the directory is over the limit of 1,000,000")
	for i := range 4 {
		f[fmt.Sprint(i, ".tf")] = strings.Repeat("#", maxFileSize)
	}
	_, err := layout{files: f}.load(t)
	tftest.WantProblem(t, err, "limit of 16 MiB")
}

func TestAFunctionTakesAnyValueWithinTheLimit(t *testing.T) {
	for _, key := range []string{
		`substr(replace(file("big.txt"), "/x+/", "right"), 0, 5)`,
		strings.Repeat("try(", 60) + `"right"` + strings.Repeat(")", 60),
		`try(file("missing.txt"), "right")`,
	} {
		b, err := layout{files: files{"main.tf": tftest.Keyed(key), "big.txt": strings.Repeat("x", 500_000)}}.load(t)
		if err != nil || b.Config.Key != "right" {
			t.Errorf("%.40s: got %q, %v", key, b.Config.Key, err)
		}
	}
}

// OpenTofu has none of these limits, so it would not take the fallback.
func TestTheConfigurationCannotCatchALimit(t *testing.T) {
	for _, key := range []string{
		`try(substr(file("huge.txt"), 0, 1), "fallback")`,
		`can(file("huge.txt")) ? "x" : "fallback"`,
		`try(length(jsondecode("` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `")), "fallback")`,
	} {
		_, err := layout{files: files{"main.tf": tftest.Keyed(key), "huge.txt": strings.Repeat("x", 1<<20+1)}}.load(t)
		tftest.WantProblem(t, err, "main.tf:3", "limit")
	}
}

// Each call would take a gigabyte, or yield its fallback, if its result were measured only once it is made.
func TestPaddingIsMeasuredBeforeItIsMade(t *testing.T) {
	for _, call := range []string{
		`format("%-999999999s", "x")`, `format("%.999999999f", 1)`, `format("%999999s%999999[1]s", "x")`, `format("%99999999999999999999s", "x")`,
		`formatlist("%0999999999d", [])`, `indent(999999999, "x")`, `indent("1e18", "x")`,
	} {
		_, err := layout{files: files{"main.tf": tftest.Keyed("local.key") + "locals {\n key = try(" + call + ", \"fallback\")\n}\n"}}.load(t)
		tftest.WantProblem(t, err, "main.tf:3", "the limit is 1 MiB")
	}
	for call, want := range map[string]string{
		`format("123456789012/%%9999999/%03d-%.2f", 7, 1)`: "123456789012/%9999999/007-1.00",
		`formatlist("%2s", ["a"])[0]`:                      " a",
		`replace(indent(2, "a\nb"), "\n", "")`:             "a  b",
	} {
		if b, err := (layout{files: files{"main.tf": tftest.Keyed(call)}}).load(t); err != nil || b.Config.Key != want {
			t.Errorf("%s: got %q, %v", call, b.Config.Key, err)
		}
	}
}
