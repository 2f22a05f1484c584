package screen

import (
	"strings"

	"example.com/cordon/internal/numeral"
)

// A label says what the value after it, or under it in a table, is.
type label struct {
	flag  flags
	names string // words, or two joined by "_"
	// accepts reports whether the start of value is such a thing. Assigned is
	// false where only a space or a word such as "is" parts it from the label.
	accepts func(value string, assigned bool) bool
}

var labels = indexLabels([]label{
	{pii, `phone phones telephone tel ph mobile mob cell cellphone landline fax whatsapp msisdn phonenumber contact_number contact_no
		my_number his_number her_number callback_number caller telefon telefonnummer handy mobil téléphone tél portable teléfono telefono
		telefone móvil celular cellulare telefoon tlf puhelin телефон тел 電話 電話番号 电话 手机 전화번호`,
		func(v string, _ bool) bool { return startsWithPhone(v) }},
	{pii, `passport drivers_license drivers_licence driver_license driver_licence s_license s_licence driving_licence national_id national_insurance
		nino social_insurance tax_id taxpayer identity_card id_card aadhaar cpf dni bsn pesel personnummer`, identifier(6)},
	{pii, "dob birthdate birthday birth_date of_birth born_on geburtsdatum de_naissance de_nacimiento", isDate},
	{ssn, "ssn ssns social_security itin soc_sec", identifier(9)},
	{financial, `iban bank_account account_number account_no acct routing aba_number sort_code bsb kontonummer
		card_number card_no credit_card debit_card cardnumber creditcard ccn`, identifier(6)},
	{financial, "cvv cvc", func(v string, _ bool) bool { n := span(v, isDigit); return n == 3 || n == 4 }},
	{health, "mrn medical_record nhs medicare medicaid health_insurance", identifier(5)},
	{health, "patient_id patient_number patient_no", identifier(2)},
	{health, "patient_name", isAssignedWord},
	{health, "icd", identifier(2)},
	{health, "diagnosis diagnoses medication medications prescription allergies blood_type blood_group medical_history medical_condition chief_complaint hiv_status", isAssignedWord},
	{health, "was_diagnosed been_diagnosed is_diagnosed tested_positive was_prescribed been_prescribed", func(v string, _ bool) bool { return isWordByte(at(v, 0)) }},
	{health, "has have had with for from", namesCondition},
	{credential, "password passwords passwd pwd passphrase passcode pgpassword db_pass passwort contraseña de_passe", isPassword},
	{credential, "pin", func(v string, _ bool) bool { n := span(v, isDigit); return n >= 4 && n <= 8 && n == len(token(v)) }},
	{credential, "authorization_basic bearer cookie sessionid jsessionid phpsessid", isKey},
	{awsKey, "secret_access aws_secret aws_session", isKey},
	{secret, "secret token apikey api_key access_key private_key signing_key encryption_key license_key account_key master_key auth credential credentials", isKey},
})

// groups reports whether an aggregate may be grouped by what l labels.
func (l *label) groups() bool { return l == labels["diagnosis"] || l == labels["icd"] }

// fillers may stand between a label and its value.
var fillers = setOf("number numbers num no nr nbr id is was are code key value values home work primary on at my the de s str string")

// Conditions count only when said of a person: "she has asthma", not "rates of asthma".
var (
	conditions = setOf(`diabetes cancer hiv aids asthma depression schizophrenia bipolar epilepsy hepatitis dementia alzheimer parkinson
		hypertension leukemia leukaemia lymphoma melanoma tuberculosis copd ptsd adhd autism anorexia syphilis chlamydia pneumonia sclerosis`)
	persons = setOf("i he she his her my patient pt mr mrs ms diagnosed suffers treated admitted hospitalised hospitalized")
)

func indexLabels(all []label) map[string]*label {
	index := map[string]*label{}
	for i := range all {
		for name := range strings.FieldsSeq(all[i].names) {
			index[name] = &all[i]
		}
	}
	return index
}

// eachLabel calls f with every label in s, and the offset of its end.
func eachLabel(s string, f func(l *label, end int)) {
	var pair []byte
	previous, previousEnd := "", 0
	for end, word := range words(s) {
		if l := labels[word]; l != nil {
			f(l, end)
		}
		if end-len(word)-previousEnd <= 2 {
			pair = append(append(append(pair[:0], previous...), '_'), word...)
			if l := labels[string(pair)]; l != nil {
				f(l, end)
			}
		}
		previous, previousEnd = word, end
	}
}

func findLabelled(s string) (found flags) {
	eachLabel(s, func(l *label, end int) {
		if found&l.flag != 0 || l == labels["has"] && !persons.anyIn(s[max(0, end-40):end]) {
			return
		}
		rest := s[end:min(len(s), end+200)]
		assigned := false
		for i, lines := 0, 0; i < min(len(rest), 80); {
			c, n := rest[i], wordLen(rest[i:])
			switch prev := at(rest, i-1); {
			case c == ':' || c == '=' || c == '>':
				assigned = true
			case c == '\n':
				// Only a list or a form's field goes on below.
				if lines++; !assigned || lines > 2 {
					return
				}
			case oneOf(c, " \t\"'`_-.#[|") || c == '{' && oneOf(at(rest, i+1), "\"\n") || c == '*' && !assigned:
			case n > 0 && fillers[strings.ToLower(rest[i:i+n])] && (!assigned || oneOf(at(rest, i+n), `":`)):
				i += n - 1
			case isDigit(c) && oneOf(at(rest, i+span(rest[i:], isDigit)), `":=`) && span(rest[i:], isDigit) <= 2:
				// An index: phone2, or "ssn": {"0": ...}.
			default:
				// What follows at once is the rest of a name, and what follows a line's end may be the next key.
				if v := rest[i:]; (i > 0 && prev != '_' && prev != '.' || isDigit(c)) && (lines == 0 || !isWordByte(c) || prev == '"') {
					found |= when(l.accepts(v, assigned) && !isCode(l, prev, v) && (!l.groups() || !labelsGroup(s, end+i)), l.flag)
				}
				return
			}
			i++
		}
	})
	return found
}

// isCode reports whether an unquoted password or key is an expression.
func isCode(l *label, prev byte, value string) bool {
	if l.flag&(credential|secret|awsKey) == 0 || oneOf(prev, "\"'`") {
		return false
	}
	t := token(value)
	name := strings.TrimLeft(t, "&*")
	n := span(name, func(c byte) bool { return isAlnum(c) || c == '_' || c == '.' })
	if oneOf(at(name, n), "([{") {
		return true
	}
	if n < len(name) || count(name, isDigit) > 0 {
		return false
	}
	return strings.ContainsAny(name, "._") || oneOf(at(value, len(t)), ",)") || strings.Contains(strings.ToLower(name), "pass")
}

// token is the start of value, up to a space, a quote or a list's punctuation.
func token(value string) string {
	return strings.TrimRight(value[:span(value, func(c byte) bool { return c > ' ' && !oneOf(c, "\"'`,;)<") })], ".")
}

var placeholders = setOf(`null nil none true false undefined str string bool int text varchar optional required redacted hidden masked
	password pass secret token unknown n/a na no yes not empty todo`)

// isPlaceholder reports whether a value stands for one that is not there.
func isPlaceholder(value string) bool {
	template := oneOf(at(value, 0), "{[<%") || at(value, 0) == '$' && (oneOf(at(value, 1), "{(") || count(value, isDigit) == 0)
	return template || strings.Trim(value, "*xX.-•#") == "" || placeholders[strings.ToLower(strings.TrimRight(value, "]>:"))]
}

func isAssignedWord(value string, assigned bool) bool {
	return assigned && isWordByte(at(value, 0)) && !isPlaceholder(token(value))
}

func isPassword(value string, assigned bool) bool {
	t := token(value)
	if len(t) < 4 || isPlaceholder(t) || t[0] == '/' {
		return false
	}
	if letters := count(t, isWordByte); letters+strings.Count(t, "-") < len(t) {
		return assigned || letters > 0 && len(t) >= 6 && count(t, isDigit) > 0
	}
	// A plain word counts only as a whole value.
	rest := strings.TrimLeft(value[len(t):], " ")
	return assigned && (at(value, len(t)) != ' ' || rest == "" || oneOf(rest[0], "\"',\n#"))
}

func isKey(value string, _ bool) bool {
	t := token(value)
	if len(t) < 12 || isPlaceholder(t) || strings.Contains(t, "://") {
		return false
	}
	return count(t, isDigit) > 0 && count(t, isLetter) > 0 && shannon(t) >= 3 || isRandom(t)
}

// identifier accepts a code of capitals and at least so many digits.
func identifier(digits int) func(string, bool) bool {
	return func(value string, _ bool) bool {
		n := span(value, func(c byte) bool { return isDigit(c) || isUpper(c) || c == ' ' || c == '-' })
		if first := token(value); count(first, isDigit) >= digits && count(first, isAlnum) == len(first) {
			return true
		}
		// A spreadsheet may have grouped the digits.
		if size := span(value, func(c byte) bool { return isDigit(c) || c == ',' || c == '.' }); size >= 11 {
			if n := numberAt(value, 0, size); isThousands(strings.ReplaceAll(n.shape, ",", ".")) {
				return len(n.digits) >= digits
			}
		}
		decimal := at(value, n) == '.' && span(value[n+1:], isDigit) > 1
		return !decimal && count(value[:n], isDigit) >= digits
	}
}

var months = setOf("jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july august september october november december")

func isDate(value string, _ bool) bool {
	value = value[:min(len(value), 20)]
	part := value[:numeral.PartLen(value)]
	return count(part, isDigit) >= 6 || len(part) >= 6 && numeral.IsQuantity(part) || months.anyIn(value) && count(value, isDigit) >= 3
}

func namesCondition(value string, _ bool) bool {
	value, _, _ = strings.Cut(value[:min(len(value), 32)], "\n")
	return conditions.anyIn(value)
}
