package tfdir

import (
	"fmt"
	"strings"
	"testing"
)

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
		_, err := layout{files: files{"main.tf": keyed(strings.Repeat(unit, depth))}}.load(t)
		wantProblem(t, err, "main.tf:3", "nested too deeply")
	}
	for want, f := range map[string]files{
		"nested too deeply": {"main.tf": keyed(`"` + strings.Repeat("%{if true}", depth) + `"`)},
		"main.tf.json:1":    {"main.tf.json": strings.Repeat("[", depth)},
		"64 KiB":            {"main.tf.json": `{"terraform":{"backend":{"s3":{"key":"${` + strings.Repeat("(", 2*depth) + `"}}}}`},
		"limit of 32 MiB":   {"main.tf": keyed("local.l0") + "locals {\nl80 = 1\n" + doubling.String() + "}"},
		"too long a chain":  {"main.tf": keyed("local.l0") + "locals {\n" + chain.String() + "}"},
		"damaged":           {"main.tf": right, recordFile: record(`"acl":` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000))},
	} {
		_, err := layout{files: f}.load(t)
		wantProblem(t, err, want)
	}
}

func TestALongFileIsNotADeepOne(t *testing.T) {
	long := strings.Repeat("resource \"a\" \"b\" {\n x = [-1, a[0] + 1]\n y = \"${a}/*\"\n} // -\n", 2*maxNesting)
	if b, err := (layout{files: files{"main.tf": long + right}}).load(t); err != nil || b.Config.Key != "right" {
		t.Errorf("got %q, %v", b.Config.Key, err)
	}
}

func TestAShortExpressionCannotAskForEndlessWork(t *testing.T) {
	t.Parallel()
	ten := "[0,1,2,3,4,5,6,7,8,9]"
	loops := strings.Repeat("[for a in "+ten+" : ", 12) + `""` + strings.Repeat("]", 12)
	long := `"` + strings.Repeat("x", 30_000) + `"`
	typed := func(kind string) string { return keyed("var.v") + "variable \"v\" {\n type = " + kind + "\n}\n" }
	for name, l := range map[string]layout{
		"loops":              {files: files{"main.tf": keyed(loops)}},
		"for Terraform":      {files: files{"main.tf": keyed(loops)}, client: Terraform},
		"with a fallback":    {files: files{"main.tf": keyed(`try(length(` + loops + `), "fallback")`)}},
		"in JSON":            {files: files{"a.tf.json": fmt.Sprintf(`{"terraform":{"backend":{"s3":{"key":%q}}}}`, "${"+loops+"}")}},
		"in a variable file": {files: files{"main.tf": keyed("var.v") + variable, "terraform.tfvars": "v = " + loops}},
		"in a backend file":  {files: files{"main.tf": right, "b.hcl": "key = " + loops}, flags: []string{"b.hcl"}},
		"in a type":          {files: files{"main.tf": typed("object({a = optional(any, " + loops + ")})")}},
		"in a template":      {files: files{"main.tf": keyed(`"` + strings.Repeat("%{for a in "+ten+"}", 12) + strings.Repeat("%{endfor}", 12) + `"`)}},
		"nested tries":       {files: files{"main.tf": keyed(strings.Repeat("try(", 60) + "1" + strings.Repeat(")", 60))}},
		"exponent":           {files: files{"main.tf": keyed("1e99999999")}},
		"exponent as text":   {files: files{"main.tf": keyed(`"1e99999999" % 3`)}},
		"exponent converted": {files: files{"main.tf": typed("number"), "terraform.tfvars": `v = "1e99999999"`}},
		"exponent rounded":   {files: files{"main.tf": keyed(`ceil("1e99999999")`)}},
		"exponent formatted": {files: files{"main.tf": keyed(`format("%d", "1e99999999")`)}},
		"digits":             {files: files{"main.tf": keyed(strings.Repeat("7", maxDigits+1))}},
		"width":              {files: files{"main.tf": keyed(`format("%9999999999s", "")`)}},
		"replace":            {files: files{"main.tf": keyed("replace(" + long + `, "", ` + long + ")")}},
		"join":               {files: files{"main.tf": keyed("join(" + long + `, split("", "` + strings.Repeat("x", 3000) + `"))`)}},
		"jsondecode":         {files: files{"main.tf": keyed(`jsondecode("` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + `")`)}},
		"long argument":      {files: files{"main.tf": keyed(`"k"`, "shared_config_files = ["+strings.Repeat(`"a",`, 3000)+"]")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := l.load(t)
			wantProblem(t, err, "limit")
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
		wantProblem(t, err, "main.tf", "limit of 500,000")
		wantWarning(t, mustLoad(t, Options{Dir: files{"a.tf": large, "main.tf": right}.write(t, t.TempDir())}), "limit of 500,000")
	}
}

func TestADirectoryOverItsLimitLosesItsLargestFiles(t *testing.T) {
	t.Parallel()
	comment := "#" + strings.Repeat("-", maxFileTokens-3) + "\n"
	f := files{"a.tf": comment, "b.tf": comment, "main.tf": right}
	wantWarning(t, mustLoad(t, Options{Dir: f.write(t, t.TempDir())}), "b.tf: with this file the directory is over the limit of 1,000,000")
	for i := range 4 {
		f[fmt.Sprint(i, ".tf")] = strings.Repeat("#", maxFileSize)
	}
	_, err := layout{files: f}.load(t)
	wantProblem(t, err, "limit of 16 MiB")
}

func TestAScanTakesLargeDirectoriesInTurnAndMissesNone(t *testing.T) {
	t.Parallel()
	tree := files{}
	for i := range 4 {
		tree[fmt.Sprint(i, "/main.tf")] = "#" + strings.Repeat("-", largeDirectoryTokens) + "\n" + right
	}
	found, problems, err := Scan(t.Context(), tree.write(t, t.TempDir()), ScanOptions{})
	if len(found) != len(tree) || len(problems) > 0 || err != nil {
		t.Errorf("got %v, %v, %v", found, problems, err)
	}
}
