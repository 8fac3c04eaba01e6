//! Pictures and the HTML report.

pub fn html(_job: &crate::model::Job, _report: &crate::Report) -> anyhow::Result<String> {
    anyhow::bail!("the HTML report is not built yet")
}
