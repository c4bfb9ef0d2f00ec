"""Small PMML documents for tests. The classes are a and b."""

from veilml.importers import load_model


def counts(a, b):
    return (
        f'<TargetValueCounts><TargetValueCount value="a" count="{a}"/>'
        f'<TargetValueCount value="b" count="{b}"/></TargetValueCounts>'
    )


def pairs(field, table, inner=""):
    body = "".join(
        f'<PairCounts value="{value}">{counts(*both)}</PairCounts>' for value, both in table.items()
    )
    return f'<BayesInput fieldName="{field}">{inner}{body}</BayesInput>'


def densities(field, a, b):
    """A pair is a Gaussian's mean and variance, and a number a Poisson mean."""

    def stat(name, parameters):
        if isinstance(parameters, tuple):
            inner = '<GaussianDistribution mean="{}" variance="{}"/>'.format(*parameters)
        else:
            inner = f'<PoissonDistribution mean="{parameters}"/>'
        return f'<TargetValueStat value="{name}">{inner}</TargetValueStat>'

    stats = f"<TargetValueStats>{stat('a', a)}{stat('b', b)}</TargetValueStats>"
    return f'<BayesInput fieldName="{field}">{stats}</BayesInput>'


def number(name="x", inner="", data_type="double"):
    return f'<DataField name="{name}" optype="continuous" dataType="{data_type}">{inner}</DataField>'


def category(values, name="x", data_type="string"):
    inner = "".join(f'<Value value="{value}"/>' for value in values)
    return f'<DataField name="{name}" optype="categorical" dataType="{data_type}">{inner}</DataField>'


def derived(expression, name="d", data_type="double"):
    return (
        f'<DerivedField name="{name}" optype="continuous" dataType="{data_type}">{expression}</DerivedField>'
    )


def document(fields, inputs, *, mining="", local="", functions="", priors=(1, 1), threshold=0, extra=""):
    names = [part.split('"')[0] for part in fields.split('<DataField name="')[1:]]
    active = "".join(f'<MiningField name="{name}" {mining}/>' for name in names)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
<Header/>
<DataDictionary>{fields}{category("ab", "y")}</DataDictionary>
<TransformationDictionary>{functions}</TransformationDictionary>
<NaiveBayesModel functionName="classification" threshold="{threshold}">
<MiningSchema>{active}<MiningField name="y" usageType="target"/></MiningSchema>
<LocalTransformations>{local}</LocalTransformations>{extra}
<BayesInputs>{inputs}</BayesInputs>
<BayesOutput fieldName="y">{counts(*priors)}</BayesOutput>
</NaiveBayesModel>
</PMML>
"""


def load(folder, text, **options):
    file = folder / "model.pmml"
    file.write_text(text)
    return load_model(file, **options)


def labels(predictor, *cells):
    """The labels of rows of one cell each, as one string."""
    return "".join(predictor.predict([[cell] for cell in cells]))
