# The first PDF also builds the converter's image, from the host's packages or its own Poppler.
set -eux
cat >page.pdf <<'PDF'
%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 100 100]>> endobj
trailer <</Root 1 0 R>>
PDF
cordon open page.pdf --allow-emulation
grep -a /Image page.pdf.opened/released/*.pdf
