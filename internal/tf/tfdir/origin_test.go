package tfdir

import "testing"

func TestAVersionConstraintAllowsLockfilesIfAnyClientFromOneTenFits(t *testing.T) {
	for constraint, want := range map[string]bool{
		">= 0.13": true, "~> 1.5": true, "~> 1.11.2": true, "1.12.1": true, "> 1.14.0, < 1.15": true, "<= 1.10": true, ">= 1.5, != 1.10.0": true,
		"1.5.7": false, "~> 1.9.0": false, ">= 1.0, < 1.10": false, "~> 0.14": false, "= 1.9.8": false,
	} {
		if got := allowsLockfile(constraint); got != want {
			t.Errorf("%s: got %v", constraint, got)
		}
	}
}
