package tex

import (
	"slices"
	"strings"
)

// These tables are text, in which each command is followed by its character, so they cost nothing at start.
const (
	letters = ` \alpha α \beta β \gamma γ \delta δ \epsilon ϵ \varepsilon ε \zeta ζ \eta η \theta θ \vartheta ϑ \iota ι \kappa κ
 \lambda λ \mu μ \nu ν \xi ξ \pi π \varpi ϖ \rho ρ \varrho ϱ \sigma σ \varsigma ς \tau τ \upsilon υ \phi ϕ \varphi φ \chi χ \psi ψ
 \omega ω \Gamma Γ \Delta Δ \Theta Θ \Lambda Λ \Xi Ξ \Pi Π \Sigma Σ \Upsilon Υ \Phi Φ \Psi Ψ \Omega Ω \infty ∞ \partial ∂ \hbar ℏ
 \ell ℓ \aleph ℵ \Re ℜ \Im ℑ \emptyset ∅ \varnothing ∅ \top ⊤ \bot ⊥ \angle ∠ \triangle △ \square □ \blacksquare ■ \degree °
 \checkmark ✓ \% % \$ $ \& & \# # \_ _ `

	operators = ` \times × \cdot ⋅ \div ÷ \pm ± \mp ∓ \ast ∗ \star ⋆ \circ ∘ \bullet ∙ \oplus ⊕ \ominus ⊖ \otimes ⊗ \odot ⊙ \dagger †
 \le ≤ \leq ≤ \leqslant ⩽ \ge ≥ \geq ≥ \geqslant ⩾ \lt < \gt > \ne ≠ \neq ≠ \approx ≈ \equiv ≡ \sim ∼ \simeq ≃ \cong ≅ \propto ∝
 \ll ≪ \gg ≫ \prec ≺ \succ ≻ \preceq ⪯ \succeq ⪰ \triangleq ≜ \perp ⊥ \parallel ∥ \mid ∣ \nmid ∤ \colon : \prime ′ \nabla ∇
 \in ∈ \notin ∉ \ni ∋ \subset ⊂ \subseteq ⊆ \subsetneq ⊊ \supset ⊃ \supseteq ⊇ \cup ∪ \cap ∩ \setminus ∖ \backslash ∖
 \forall ∀ \exists ∃ \nexists ∄ \neg ¬ \lnot ¬ \land ∧ \wedge ∧ \lor ∨ \vee ∨ \vdash ⊢ \models ⊨ \therefore ∴ \because ∵
 \to → \rightarrow → \gets ← \leftarrow ← \leftrightarrow ↔ \Rightarrow ⇒ \Leftarrow ⇐ \Leftrightarrow ⇔ \mapsto ↦
 \longrightarrow ⟶ \longleftarrow ⟵ \Longrightarrow ⟹ \Longleftrightarrow ⟺ \implies ⟹ \impliedby ⟸ \iff ⟺
 \uparrow ↑ \downarrow ↓ \rightleftharpoons ⇌ \dots … \ldots … \cdots ⋯ \vdots ⋮ \ddots ⋱ \bmod mod \mod mod
 \sum ∑ \prod ∏ \coprod ∐ \bigcup ⋃ \bigcap ⋂ \bigoplus ⨁ \bigotimes ⨂ \int ∫ \iint ∬ \iiint ∭ \oint ∮
 \{ { \} } \lbrace { \rbrace } \langle ⟨ \rangle ⟩ \lfloor ⌊ \rfloor ⌋ \lceil ⌈ \rceil ⌉ \vert | \lvert | \rvert |
 \| ‖ \Vert ‖ \lVert ‖ \rVert ‖ `

	// The long names are those that stretch.
	accents = ` \hat ˆ \tilde ˜ \bar ¯ \vec → \dot ˙ \ddot ¨ \check ˇ \widehat ˆ \widetilde ˜ \overrightarrow → `

	functions = ` \sin \cos \tan \cot \sec \csc \arcsin \arccos \arctan \sinh \cosh \tanh \coth \exp \log \ln \lg \lim \limsup \liminf
 \max \min \sup \inf \arg \det \dim \ker \deg \gcd \Pr \operatorname `

	brackets = "()[]{}⟨⟩⌊⌋⌈⌉|‖/"
)

func lookup(table, command string) string {
	_, rest, _ := strings.Cut(table, " "+command+" ")
	return rest[:max(0, strings.IndexAny(rest, " \n"))]
}

func isFunction(command string) bool {
	return len(command) > 1 && (strings.Contains(functions, " "+command+" ") || strings.Contains(functions, " "+command+"\n"))
}

// withLimits take their scripts below and above.
var withLimits = []string{
	`\sum`, `\prod`, `\coprod`, `\bigcup`, `\bigcap`, `\bigoplus`, `\bigotimes`, `\underbrace`, `\overbrace`,
	`\lim`, `\limsup`, `\liminf`, `\max`, `\min`, `\sup`, `\inf`,
}

var spaces = map[string]string{
	`\!`: "0em", `\,`: "0.167em", `\:`: "0.222em", `\;`: "0.278em", `\ `: "0.333em", "~": "0.333em", `\quad`: "1em", `\qquad`: "2em",
}

var bracketSizes = map[string]string{`\big`: "1.2em", `\Big`: "1.8em", `\bigg`: "2.4em", `\Bigg`: "3em"}

var environments = map[string]struct{ opener, closer, class string }{
	"matrix": {"", "", "matrix"}, "array": {"", "", "matrix"}, "pmatrix": {"(", ")", "matrix"}, "bmatrix": {"[", "]", "matrix"},
	"Bmatrix": {"{", "}", "matrix"}, "vmatrix": {"|", "|", "matrix"}, "Vmatrix": {"‖", "‖", "matrix"}, "cases": {"{", "", "cases"},
	"aligned": {"", "", "aligned"}, "align": {"", "", "aligned"}, "split": {"", "", "aligned"},
	"equation": {"", "", "gathered"}, "gather": {"", "", "gathered"}, "gathered": {"", "", "gathered"},
}

// An alphabet of Unicode's mathematical letters begins at A and at 0. MathML Core has no fonts but these.
type alphabet struct {
	letters, digits rune
	// older pairs the letters that Unicode had earlier with their characters.
	older string
}

var alphabets = map[string]alphabet{
	`\mathrm`: {}, `\mathit`: {'𝐴', 0, "hℎ"}, `\mathbf`: {'𝐀', '𝟎', ""}, `\boldsymbol`: {'𝑨', '𝟎', ""}, `\bm`: {'𝑨', '𝟎', ""},
	`\mathsf`: {'𝖠', '𝟢', ""}, `\mathtt`: {'𝙰', '𝟶', ""}, `\mathbb`: {'𝔸', '𝟘', "CℂHℍNℕPℙQℚRℝZℤ"},
	`\mathcal`: {'𝒜', 0, "BℬEℰFℱHℋIℐLℒMℳRℛeℯgℊoℴ"}, `\mathscr`: {'𝒜', 0, "BℬEℰFℱHℋIℐLℒMℳRℛeℯgℊoℴ"}, `\mathfrak`: {'𝔄', 0, "CℭHℌIℑRℜZℨ"},
}

func inFont(font, text string) string {
	a := alphabets[font]
	older := []rune(a.older)
	return strings.Map(func(c rune) rune {
		switch {
		case a.digits != 0 && '0' <= c && c <= '9':
			return a.digits + c - '0'
		case a.letters == 0 || !isASCIILetter(c):
			return c
		case slices.Contains(older, c):
			return older[slices.Index(older, c)+1]
		case c <= 'Z':
			return a.letters + c - 'A'
		}
		return a.letters + 26 + c - 'a'
	}, text)
}
